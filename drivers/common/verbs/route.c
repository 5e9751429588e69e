/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Which device and which local address a connection uses. The kernel's routes choose
 * the source address, and rdma_cm maps that to a port and a GID.
 */

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <inttypes.h>
#include <string.h>

#include <weir.h>

#include "verbs.h"

/* Binding is how rdma_cm is asked. Loopback and wildcard addresses bind to no device. */
static bool
device_at(const union inet_address *local, char name[WEIR_DEV_NAME_SIZE])
{
	union inet_address any_port = *local;
	struct rdma_cm_id *id;
	bool found;

	if (rdma_create_id(NULL, &id, NULL, RDMA_PS_TCP) != 0)
		return false;
	inet_set_port(&any_port, 0);
	found = rdma_bind_addr(id, &any_port.any) == 0 && id->verbs != NULL;
	if (found)
		verbs_name_port(name, id->verbs, id->port_num);
	rdma_destroy_id(id);
	return found;
}

static bool
device_has(const struct verbs_dev *dev, const union inet_address *local)
{
	char name[WEIR_DEV_NAME_SIZE];

	return device_at(local, name) && strcmp(name, dev->dev.name) == 0;
}

static int
route_one(const union inet_address *address, bool listening, char device[WEIR_DEV_NAME_SIZE])
{
	union inet_address local = *address;
	char text[INET_TEXT_SIZE];

	device[0] = '\0';
	if (listening && inet_is_wildcard(address))
		return 0;
	if (!listening && weir_inet_source(address, &local) < 0)
		return -rte_errno;
	if (device_at(&local, device))
		return 0;
	if (verbs_check_access() < 0)
		return -EACCES;
	inet_set_port(&local, 0);
	return weir_fail(listening ? EADDRNOTAVAIL : ENETUNREACH,
			 "no RDMA device has the address %s%s; use an address on an interface "
			 "that 'rdma link' lists, or a tcp:// address",
			 weir_inet_format(&local, text),
			 listening ? "" : ", which the route to the peer leaves from");
}

int
verbs_route(const char *address, bool listening, char device[WEIR_DEV_NAME_SIZE])
{
	union inet_address found[INET_CHOICES_MAX];
	int result = verbs_check_present();
	int count = result < 0 ? result : weir_inet_resolve(address, found);

	if (count < 0)
		return count;
	if (listening)
		return route_one(&found[0], true, device);
	for (int i = 0; i < count; i++) {
		result = route_one(&found[i], false, device);
		if (result == 0)
			break;
	}
	return result;
}

static bool
is_link_local(const union inet_address *address)
{
	return address->any.sa_family == AF_INET6 && IN6_IS_ADDR_LINKLOCAL(&address->v6.sin6_addr);
}

/* For a device that was chosen by name, against the route. */
static bool
source_on_device(const struct verbs_dev *dev, const union inet_address *peer,
		 union inet_address *source)
{
	struct ifaddrs *list;
	bool found = false;

	if (getifaddrs(&list) != 0)
		return false;
	for (const struct ifaddrs *entry = list; entry != NULL && !found; entry = entry->ifa_next) {
		if (entry->ifa_addr == NULL || entry->ifa_addr->sa_family != peer->any.sa_family)
			continue;
		memcpy(source, entry->ifa_addr, inet_length(peer));
		found = is_link_local(source) == is_link_local(peer) && device_has(dev, source);
	}
	freeifaddrs(list);
	return found;
}

static int
source_for(const struct verbs_dev *dev, const union inet_address *peer, union inet_address *source)
{
	char text[INET_TEXT_SIZE];

	if (weir_inet_source(peer, source) < 0)
		return -rte_errno;
	if (dev->source.any.sa_family == peer->any.sa_family) {
		*source = dev->source;
		return 0;
	}
	if (dev->source.any.sa_family != 0)
		return weir_fail(ENETUNREACH,
				 "gid_index=%" PRIu64 " is %s, of another address family",
				 dev->conf.gid_index, weir_inet_format(&dev->source, text));
	if (device_has(dev, source) || source_on_device(dev, peer, source))
		return 0;
	return weir_fail(ENETUNREACH,
			 "RDMA device %s has no IPv%d address; give its interface one, or choose "
			 "another device",
			 dev->dev.name, peer->any.sa_family == AF_INET ? 4 : 6);
}

int
verbs_find_path(const struct verbs_dev *dev, const char *address, union inet_address *source,
		union inet_address *peer)
{
	union inet_address found[INET_CHOICES_MAX];
	int count = weir_inet_resolve(address, found);
	int result = count;

	for (int i = 0; i < count && result != 0; i++) {
		*peer = found[i];
		result = source_for(dev, peer, source);
	}
	return result;
}

/* On RoCE a GID is an IP address, with IPv4 in its mapped form. */
static union inet_address
address_of_gid(const struct ibv_gid_entry *entry)
{
	union inet_address address = {.v6.sin6_family = AF_INET6};

	memcpy(&address.v6.sin6_addr, entry->gid.raw, sizeof(entry->gid.raw));
	if (IN6_IS_ADDR_V4MAPPED(&address.v6.sin6_addr))
		return (union inet_address){.v4 = {
						    .sin_family = AF_INET,
						    .sin_addr = {address.v6.sin6_addr.s6_addr32[3]},
					    }};
	if (is_link_local(&address))
		address.v6.sin6_scope_id = entry->ndev_ifindex;
	return address;
}

int
verbs_apply_gid_index(struct verbs_dev *dev)
{
	struct ibv_gid_entry entry;
	uint64_t index = dev->conf.gid_index;

	if (index == WEIR_COUNT_EMPTY)
		return 0;
	if (ibv_query_gid_ex(dev->context, dev->port, index, &entry, 0) != 0 ||
	    entry.gid_type == IBV_GID_TYPE_IB)
		return weir_fail(EINVAL,
				 "RDMA device %s has no RoCE GID at gid_index=%" PRIu64 "; "
				 "'ibv_devinfo -v' lists its GIDs",
				 dev->dev.name, dev->conf.gid_index);
	dev->source = address_of_gid(&entry);
	return 0;
}

void
verbs_log_gid(struct verbs_dev *dev, uint8_t index)
{
	static const char *const kinds[] = {"InfiniBand", "RoCE v1", "RoCE v2"};
	struct ibv_gid_entry entry;
	char text[INET6_ADDRSTRLEN];

	if (dev->logged_gid == index ||
	    ibv_query_gid_ex(dev->context, dev->port, index, &entry, 0) != 0 ||
	    entry.gid_type >= RTE_DIM(kinds))
		return;
	dev->logged_gid = index;
	WEIR_LOG(NOTICE, "%s uses GID %u (%s, %s)", dev->dev.name, index, kinds[entry.gid_type],
		 inet_ntop(AF_INET6, entry.gid.raw, text, sizeof(text)));
}
