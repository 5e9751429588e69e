/* SPDX-License-Identifier: BSD-3-Clause */

#include "testpmd/port_limits.h"

#include <net/if.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <rte_devargs.h>
#include <rte_kvargs.h>
#include <rte_string_fns.h>

#define MEMIF_DEFAULT_BSIZE 2048

static const char *
devarg(const struct rte_kvargs *devargs, const char *key)
{
	return devargs != NULL ? rte_kvargs_get(devargs, key) : NULL;
}

static uint32_t
kernel_mtu(const char *interface)
{
	struct ifreq request = {0};
	int fd = socket(AF_INET, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	bool known;

	if (fd < 0)
		return RTE_ETHER_MTU;
	strlcpy(request.ifr_name, interface, sizeof(request.ifr_name));
	known = ioctl(fd, SIOCGIFMTU, &request) == 0;
	close(fd);
	return known ? request.ifr_mtu : RTE_ETHER_MTU;
}

static struct port_limits
ethernet_limits(uint32_t mtu, const char *remedy)
{
	return (struct port_limits){
		.min_length = RTE_ETHER_HDR_LEN,
		.max_length = mtu + RTE_ETHER_HDR_LEN,
		.vlan_allowance = RTE_VLAN_HLEN,
		.remedy = remedy,
	};
}

static struct port_limits
pcap_limits(const struct rte_kvargs *devargs)
{
	const char *interface = devarg(devargs, "tx_iface");
	struct port_limits limits = {.max_length = PORT_FRAME_MAX, .remedy = ""};

	if (interface == NULL)
		interface = devarg(devargs, "iface");
	if (interface != NULL)
		limits = ethernet_limits(kernel_mtu(interface), "; raise the interface's MTU");
	limits.sends_at_once = true;
	return limits;
}

static struct port_limits
memif_limits(const struct rte_kvargs *devargs)
{
	const char *bsize = devarg(devargs, "bsize");

	return (struct port_limits){
		.min_length = 1,
		.max_length = bsize != NULL ? strtoul(bsize, NULL, 10) : MEMIF_DEFAULT_BSIZE,
		.remedy = "; give both ends of the memif bsize=16384",
	};
}

struct port_limits
port_limits_find(const struct rte_eth_dev_info *info, uint16_t mtu)
{
	const struct rte_devargs *text = rte_dev_devargs(info->device);
	struct rte_kvargs *devargs = text != NULL ? rte_kvargs_parse(text->args, NULL) : NULL;
	struct port_limits limits;

	if (strcmp(info->driver_name, "net_pcap") == 0) {
		limits = pcap_limits(devargs);
	} else if (strcmp(info->driver_name, "net_memif") == 0) {
		limits = memif_limits(devargs);
	} else {
		limits = ethernet_limits(mtu, "; raise --max-pkt-len");
		limits.takes_chains = (info->tx_offload_capa & RTE_ETH_TX_OFFLOAD_MULTI_SEGS) != 0;
	}
	rte_kvargs_free(devargs);
	if (limits.max_length + limits.vlan_allowance >= PORT_FRAME_MAX) {
		limits.max_length = PORT_FRAME_MAX - limits.vlan_allowance;
		limits.remedy = "";
	}
	return limits;
}

static bool
is_tagged(const struct rte_mbuf *frame)
{
	struct rte_ether_hdr copy;
	const struct rte_ether_hdr *header = rte_pktmbuf_read(frame, 0, sizeof(copy), &copy);

	return header != NULL && header->ether_type == RTE_BE16(RTE_ETHER_TYPE_VLAN);
}

bool
port_limits_allow(const struct port_limits *limits, const struct rte_mbuf *frame)
{
	if (frame->pkt_len <= limits->max_length)
		return frame->pkt_len >= limits->min_length;
	return frame->pkt_len <= limits->max_length + limits->vlan_allowance && is_tagged(frame);
}
