/* SPDX-License-Identifier: BSD-3-Clause */

#ifndef WEIR_CONFIG_H
#define WEIR_CONFIG_H

/**
 * @file
 * Setting a program up: weir.conf, EAL, and the tables of options and counters.
 * None of these calls needs a running EAL.
 */

#include <stdint.h>
#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The configuration file */

/**
 * Read weir.conf for this process. From then on, its drivers' sections are the
 * defaults of every device that is opened, and weir_config_options() gives the
 * rest. A program that does not call this reads no file.
 *
 * Call it before other threads use Weir, and while none uses inih, whose
 * settings it changes and puts back. May block.
 *
 * @param path
 *   The file. NULL stands for $WEIR_CONFIG, or else /etc/weir/weir.conf if
 *   that exists.
 * @param program
 *   Whose section applies. NULL stands for the name that the program was run by.
 * @return
 *   0, -EINVAL for a fault in the file, -EALREADY if one is loaded, or why it
 *   cannot be read. After a failure, none of it applies.
 */
int weir_config_load(const char *path, const char *program);

/** The file that is loaded, or NULL. Any thread. */
const char *weir_config_path(void);

/**
 * Merge and check options for weir_eal_init() and weir_poller_create(): the program's
 * own @p defaults, the file's over those, and @p overrides over both. Either may be
 * NULL. Any thread; may block.
 *
 * @return A string to free(), or NULL with EINVAL.
 */
char *weir_config_options(const char *defaults, const char *overrides);

/**
 * Write the value of every option, as a weir.conf that means the same. The
 * caller checks the stream for errors. Any thread; may block.
 *
 * @param options
 *   As given to weir_poller_create().
 * @param specs, count
 *   As given to weir_poller_open_dev(). Several for one driver become comments.
 * @return
 *   0 or -EINVAL.
 */
int weir_config_dump(FILE *stream, const char *options, const char *const *specs,
		     unsigned int count);

/* Starting EAL */

/** Leave the caller's CPU affinity as it was, instead of pinning it to one CPU. */
#define WEIR_EAL_KEEP_AFFINITY (1u << 0)
/** Each poller is going to be split, and so needs two lcores. */
#define WEIR_EAL_SPLIT_POLLERS (1u << 1)
/**
 * Pollers last until the program ends, so weir_poller_destroy() need not free pools that
 * are in ordinary pages. Freeing zeroes them, even the pages that were never used.
 */
#define WEIR_EAL_KEEP_POOLS (1u << 2)

/**
 * Start EAL, for a program that has none of its own. End it with
 * rte_eal_cleanup(). Once per process, on the thread that is to be the main lcore;
 * may block.
 *
 * Whatever @p argv leaves open gets a default that needs no privilege and does
 * not clash with other instances: an lcore for each CPU that the process may
 * use, the first "pollers" of them on CPUs that no other Weir process took; hugepages
 * if enough are free; no PCI scan; no shared files.
 *
 * @param argc, argv
 *   The program's name followed by EAL options, or 0 and NULL.
 * @param options
 *   What will be passed to weir_poller_create(). The heap is sized for "pollers"
 *   such pollers and 64 MiB of the application's own; "heap" overrides that.
 * @param flags
 *   WEIR_EAL_* bits.
 * @return
 *   0, -EINVAL for a bad flag or option, Weir's or EAL's, -EALREADY, -ENOMEM if the
 *   heap exceeds the machine's memory, or why rte_eal_init() failed.
 */
int weir_eal_init(int argc, char **argv, const char *options, unsigned int flags);

/* Options and counters */

/** What a key stands for. */
enum weir_key_kind {
	WEIR_KEY_OPTION,  /**< A setting. */
	WEIR_KEY_TEXT,	  /**< A property in words. */
	WEIR_KEY_GAUGE,	  /**< A number as it stands now. */
	WEIR_KEY_COUNTER, /**< A number that only grows. */
};

/** The description of an option, counter or property. Its strings last for good. */
struct weir_key_info {
	const char *name;	   /**< The key. */
	const char *scope;	   /**< Such as "poller", "channel" or a driver's name. */
	const char *help;	   /**< What it means. */
	const char *default_value; /**< Of an option; NULL for other keys. */
	char allowed[96];	   /**< An option's range, in words. */
	enum weir_key_kind kind;   /**< What it stands for. */
	uint64_t reserved[4];	   /**< Zero. */
};

/**
 * Describe the option at @p index, counted from 0, drivers' included. Another release may
 * order them differently. Any thread.
 *
 * @return 0, or -ENOENT past the last.
 */
int weir_option_describe(unsigned int index, struct weir_key_info *info);

/**
 * Describe the counter, gauge or property at @p index, among those that weir_chan_get()
 * and its like read. Any thread.
 *
 * @return 0, or -ENOENT past the last.
 */
int weir_counter_describe(unsigned int index, struct weir_key_info *info);

/* Checking a command line */

/**
 * Check the form of an address to listen at or connect to, without looking it up. Any thread.
 *
 * @return 0 or -EINVAL.
 */
int weir_address_check(const char *uri);

/**
 * Check what weir_poller_open_dev() would be given, without opening it. Any thread; may block.
 *
 * @return 0 or -EINVAL.
 */
int weir_dev_check(const char *spec);

/** How weir_parse_number() reads a number. */
enum weir_unit {
	WEIR_UNIT_COUNT, /**< A plain number. */
	WEIR_UNIT_BYTES, /**< With K, M or G, in powers of 1024. */
	WEIR_UNIT_NS,	 /**< With us, ms or s; a fraction is allowed. */
};

/**
 * Parse a number the way options are parsed, for an application's own flags. Any thread.
 *
 * @return 0, or -EINVAL with a sentence that names @p name, the text and the range.
 */
int weir_parse_number(const char *name, const char *text, enum weir_unit unit, uint64_t min,
		      uint64_t max, uint64_t *value);

#ifdef __cplusplus
}
#endif

#endif /* WEIR_CONFIG_H */
