/* SPDX-License-Identifier: BSD-3-Clause */

/* Defaults for EAL, for programs that have none of their own. */

#include "conf/eal.h"

#include <getopt.h>
#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <rte_eal.h>

#include <weir.h>

#include "base/error.h"
#include "base/fork.h"
#include "conf/claim.h"
#include "conf/footprint.h"
#include "conf/options.h"

#define MIB (UINT64_C(1) << 20)
#define APPLICATION_HEAP (64 * MIB)
#define EAL_HEAP (16 * MIB) /* EAL's own needs, lcore caches, and a poller's small parts. */
#define HUGEPAGE (2 * MIB)
#define BUFFER_OVERHEAD 640 /* The mbuf, its headroom and the pool's padding. */
#define RING_OVERHEAD 16    /* A pool's ring, for each buffer. */
#define DEFAULTS_MAX 8
#define PAGES_WAIT_MS 3000 /* A process that is stopped as it starts must not stop others. */

/* EAL keeps pointers into its arguments, so they live as long as the process. */
static struct {
	int count;
	char **words;
	char text[4096];
	size_t used;
} args;

static bool keeps_pools;

bool
weir_eal_keeps_pools(void)
{
	return keeps_pools;
}

static __rte_format_printf(1, 2) void args_add(const char *format, ...)
{
	char *word = args.text + args.used;
	va_list list;

	va_start(list, format);
	vsnprintf(word, sizeof(args.text) - args.used, format, list);
	va_end(list);
	args.used += strlen(word) + 1;
	args.words[args.count++] = word;
}

/* Whether the user gave any of the options, which are separated by spaces. */
static bool
given(int argc, char **argv, const char *options)
{
	while (*options != '\0') {
		size_t length = strcspn(options, " ");

		for (int i = 1; i < argc; i++)
			if (strncmp(argv[i], options, length) == 0)
				return true;
		options += length + (options[length] == ' ');
	}
	return false;
}

static uint64_t
with_slack(const struct weir_conf *conf, uint64_t count)
{
	return count + weir_pool_cache_slack(weir_pool_cache_size(count), conf->freeing_lcores);
}

/* A mempool lets no buffer straddle more pages than it must. */
static uint64_t
pool_bytes(const struct weir_conf *conf, uint64_t count, uint64_t payload, uint64_t page)
{
	uint64_t size = payload + BUFFER_OVERHEAD;

	count = with_slack(conf, count);
	if (size > page)
		return count * (RTE_ALIGN_CEIL(size, page) + RING_OVERHEAD);
	return (count / (page / size) + 1) * page + count * RING_OVERHEAD;
}

static uint64_t
heap_bytes(const struct weir_conf *conf, uint64_t page)
{
	uint64_t frame = conf->frame_size;
	uint64_t sends = weir_frames(conf->send_memory, frame);
	uint64_t bytes = EAL_HEAP + pool_bytes(conf, conf->bounce_memory / frame, frame, page);

	bytes += conf->send_mappable ? with_slack(conf, sends) * RING_OVERHEAD
				     : pool_bytes(conf, sends, frame, page);
	if (conf->rx_pool[0] == '\0')
		bytes += pool_bytes(conf, conf->memory / frame, frame + conf->rx_align, page) +
			 pool_bytes(conf, conf->unpack_buffers, conf->pack_max, page);
	bytes = APPLICATION_HEAP + conf->pollers * bytes;
	return RTE_ALIGN_CEIL(conf->heap != 0 ? conf->heap : bytes, HUGEPAGE);
}

/* A mappable send pool has its buffers in a file, and only its ring in the heap. */
static uint64_t
file_bytes(const struct weir_conf *conf)
{
	uint64_t count = with_slack(conf, weir_frames(conf->send_memory, conf->frame_size));

	return conf->send_mappable ? conf->pollers * count * (conf->frame_size + BUFFER_OVERHEAD)
				   : 0;
}

/* The default size, which is 512 MiB on an Arm kernel whose small pages have 64 KiB. */
static uint64_t
hugepage_size(void)
{
	int fd = memfd_create("weir-probe", MFD_CLOEXEC | MFD_HUGETLB);
	struct stat status;
	bool known = fd >= 0 && fstat(fd, &status) == 0;

	if (fd >= 0)
		close(fd);
	return known ? (uint64_t)status.st_blksize : HUGEPAGE;
}

/* Asks the kernel, because a container's quota can be far below the free count. */
static bool
hugepages_suffice(uint64_t wanted)
{
	/* mmap() would round it up by itself, but munmap() refuses part of a hugepage. */
	uint64_t page = hugepage_size();
	uint64_t bytes = RTE_ALIGN_CEIL(wanted, page);
	void *probe = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
			   MAP_PRIVATE | MAP_ANONYMOUS | MAP_HUGETLB, -1, 0);
	bool enough;

	if (probe == MAP_FAILED)
		return false;
	/* Kernels before 5.14 cannot tell more than the reservation did. */
	enough = madvise(probe, bytes, MADV_POPULATE_WRITE) == 0 || errno == EINVAL;
	munmap(probe, bytes);
	return enough;
}

/* Small pages are promised without a check, and would run out only as the pools are filled. */
static int
check_memory_exists(const struct weir_conf *conf)
{
	uint64_t needed = heap_bytes(conf, getpagesize()) + file_bytes(conf);
	uint64_t present = (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize();

	if (needed <= present || hugepages_suffice(heap_bytes(conf, HUGEPAGE) + file_bytes(conf)))
		return 0;
	return weir_fail(ENOMEM,
			 "these options need %" PRIu64 " MiB, and this machine has %" PRIu64
			 "; lower memory, send_memory or heap",
			 needed / MIB, present / MIB);
}

static void
add_memory_defaults(int argc, char **argv, const struct weir_conf *conf)
{
	bool wants_files = given(argc, argv, "--huge-dir --huge-unlink --legacy-mem --proc-type");
	bool wants_pages = wants_files || given(argc, argv, "--in-memory --socket-mem");
	bool no_huge = given(argc, argv, "--no-huge");

	if (!no_huge && !wants_pages && !hugepages_suffice(heap_bytes(conf, HUGEPAGE))) {
		args_add("--no-huge");
		no_huge = true;
	}
	if (!given(argc, argv, "-m --socket-mem"))
		args_add("-m%" PRIu64,
			 heap_bytes(conf, no_huge ? (uint64_t)getpagesize() : HUGEPAGE) / MIB);
	if (!given(argc, argv, "--in-memory --no-shconf --proc-type")) {
		if (no_huge)
			args_add("--no-shconf");
		else if (!wants_files)
			args_add("--in-memory");
	}
}

/* The claim lasts as long as the process. */
static bool
cpu_claim(int cpu)
{
	char name[16];

	snprintf(name, sizeof(name), "cpu-%d", cpu);
	return weir_claim(name, 0) >= 0;
}

/*
 * Takes a CPU out of "left": one that can be claimed if "polls" and there is any, or else
 * the next. Starts from where the scheduler put us, which is its best guess at an idle CPU.
 */
static int
cpu_take(cpu_set_t *left, int start, bool polls)
{
	int chosen = -1;

	for (int step = 0; step < CPU_SETSIZE; step++) {
		int cpu = (start + step) % CPU_SETSIZE;

		if (!CPU_ISSET(cpu, left))
			continue;
		if (!polls || cpu_claim(cpu)) {
			chosen = cpu;
			break;
		}
		if (chosen < 0)
			chosen = cpu;
	}
	CPU_CLR(chosen, left);
	return chosen;
}

/* A main lcore that keeps its affinity has no CPU of its own, and so claims none. */
static void
add_lcore_defaults(const cpu_set_t *allowed, int first_polling, int polling_lcores)
{
	char map[RTE_MAX_LCORE * sizeof(",1023@1023")];
	/* Half of the lcore IDs stay free, for rte_thread_register(). */
	int count = RTE_MIN(CPU_COUNT(allowed), RTE_MIN(RTE_MAX_LCORE / 2, 256));
	int start = RTE_MAX(sched_getcpu(), 0);
	cpu_set_t left = *allowed;
	int used = 0;

	for (int lcore = 0; lcore < count; lcore++)
		used += sprintf(
			map + used, "%s%d@%d", lcore > 0 ? "," : "", lcore,
			cpu_take(&left, start, lcore >= first_polling && lcore < polling_lcores));
	args_add("--lcores=%s", map);
}

/* The defaults come first, so that what the user gave overrides them. */
static int
args_build(int argc, char **argv, const struct weir_conf *conf, const cpu_set_t *allowed,
	   unsigned int flags)
{
	args.words = calloc(argc + DEFAULTS_MAX + 2, sizeof(*args.words));
	if (args.words == NULL)
		return weir_fail(ENOMEM, "out of memory");
	args_add("%.200s", argc > 0 ? argv[0] : "weir");
	args_add("--log-level=lib.eal:error");
	args_add("--log-level=lib.telemetry:error");
	if (!given(argc, argv, "-l -c --lcores --main-lcore"))
		add_lcore_defaults(allowed, (flags & WEIR_EAL_KEEP_AFFINITY) != 0,
				   conf->pollers * (flags & WEIR_EAL_SPLIT_POLLERS ? 2 : 1));
	if (!given(argc, argv, "-a -b --allow --block")) {
		args_add("--no-pci");
		args_add("--iova-mode=va");
	}
	add_memory_defaults(argc, argv, conf);
	for (int i = 1; i < argc; i++)
		args.words[args.count++] = argv[i];
	return 0;
}

/* EAL's last choice of a folder for its sockets belongs to the first user who came. */
static const char *
failure_hint(void)
{
	struct stat status;

	if (getuid() != 0 && getenv("RUNTIME_DIRECTORY") == NULL &&
	    getenv("XDG_RUNTIME_DIR") == NULL && stat("/tmp/dpdk", &status) == 0 &&
	    status.st_uid != getuid())
		return "/tmp/dpdk is another user's; set XDG_RUNTIME_DIR to a folder of your own";
	return "its own messages say why";
}

/* Processes take turns from finding hugepages free until EAL has them. Returns EAL's result. */
static int
eal_start(int argc, char **argv, const struct weir_conf *conf, const cpu_set_t *allowed,
	  unsigned int flags)
{
	int pages = given(argc, argv, "--no-huge") ? -1 : weir_claim("hugepages", PAGES_WAIT_MS);
	int result = args_build(argc, argv, conf, allowed, flags);

	if (result < 0 || given(args.count, args.words, "--no-huge"))
		weir_claim_drop(&pages);
	if (result < 0)
		return result;
	result = rte_eal_init(args.count, args.words);
	weir_claim_drop(&pages);
	if (result < 0)
		return weir_fail(rte_errno != 0 ? rte_errno : EINVAL, "EAL did not start (%s); %s",
				 rte_strerror(rte_errno), failure_hint());
	return result;
}

int
weir_eal_init(int argc, char **argv, const char *options, unsigned int flags)
{
	struct weir_conf conf;
	cpu_set_t allowed;
	int result = weir_conf_init(&conf, options);

	if (result < 0)
		return result;
	if (flags & ~(WEIR_EAL_KEEP_AFFINITY | WEIR_EAL_SPLIT_POLLERS | WEIR_EAL_KEEP_POOLS))
		return weir_fail(EINVAL, "weir_eal_init() has no flag in %#x", flags);
	if (args.words != NULL)
		return weir_fail(EALREADY, "EAL can be started only once in a process");
	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		return weir_fail(errno, "cannot read the CPU affinity: %s", strerror(errno));
	if (check_memory_exists(&conf) < 0)
		return -ENOMEM;
	result = eal_start(argc, argv, &conf, &allowed, flags);
	if (result < 0)
		return result;
	weir_fork_watch();
	keeps_pools = flags & WEIR_EAL_KEEP_POOLS;
	if (flags & WEIR_EAL_KEEP_AFFINITY)
		sched_setaffinity(0, sizeof(allowed), &allowed);
	if (result + 1 < args.count)
		return weir_fail(EINVAL, "'%s' is not an EAL option", args.words[result + 1]);
	return 0;
}
