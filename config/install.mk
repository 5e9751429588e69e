# SPDX-License-Identifier: BSD-3-Clause
# "make install", "make uninstall" and "make deb". See doc/install.md.

.PHONY: install uninstall deb

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
DOCDIR ?= $(DATADIR)/doc/weir
PKGCONFIGDIR ?= $(LIBDIR)/pkgconfig
UNITDIR ?= $(PREFIX)/lib/systemd/system

# nbdkit finds plugins by name in one folder alone.
NBDKIT_PLUGINDIR = $(shell $(PKG_CONFIG) --variable=plugindir nbdkit 2>/dev/null)
PLUGINDIR ?= $(or $(if $(filter /usr /usr/,$(PREFIX)),$(NBDKIT_PLUGINDIR)),$(LIBDIR)/nbdkit/plugins)

# Programs read /etc/weir/weir.conf whatever the prefix, and a private one has no business there.
INSTALL_CONFIG ?= $(if $(filter /usr /usr/local,$(PREFIX:/=)),yes,no)

quoted = '$(subst ','\'',$(1))'
settings = $(foreach name,$(1),$(name)=$(call quoted,$($(name))))
PLACE = $(call settings,OUT VERSION ABI APPS PYTHON INSTALL_CONFIG DESTDIR PREFIX BINDIR LIBDIR \
	INCLUDEDIR DATADIR MANDIR DOCDIR PKGCONFIGDIR UNITDIR PLUGINDIR) config/install/place

install: all

install uninstall:
	@config/packages check install
	@$(PLACE) $@

DEB_MAINTAINER ?= The Weir contributors <nobody@weir.invalid>
DEB_TREE = $(OUT)/deb/tree

deb:
	@config/packages install build install deb
	@$(MAKE) $(JOBS) all
	@rm -rf $(OUT)/deb
	@$(MAKE) install DESTDIR=$(DEB_TREE) PREFIX=/usr \
		LIBDIR=/usr/lib/$$(dpkg-architecture -q DEB_HOST_MULTIARCH)
	@$(call settings,VERSION ABI PKG_CONFIG DEB_MAINTAINER) config/install/deb $(DEB_TREE) $(OUT)/deb
