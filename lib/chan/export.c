/* SPDX-License-Identifier: BSD-3-Clause */

/* The ranges that a channel's peer may reach. Their list is kept under the control lock. */

#include <inttypes.h>

#include "chan/chan.h"
#include "chan/token.h"

/* The teardown ends the exports under the same lock, after it has left CONN_OPEN. */
static int
export_add(struct weir_chan *chan, struct weir_region *region, uint64_t offset,
	   struct token *fields)
{
	uint32_t access = (fields->rights & WEIR_RIGHT_READ ? WEIR_ACCESS_REMOTE_READ : 0) |
			  (fields->rights & WEIR_RIGHT_WRITE ? WEIR_ACCESS_REMOTE_WRITE : 0);
	const struct weir_export *export;

	if (weir_count_read(chan->conn.state) != CONN_OPEN)
		return weir_fail(ENOTCONN, "only an open channel can export memory");
	if (region->poller != chan->conn.poller)
		return weir_fail(EINVAL, "the region belongs to another poller than the channel");
	if (weir_range_check_exposable(region->addr + offset, fields->length) < 0)
		return -EPERM;
	export = weir_export_begin(region, chan->conn.handle.port->dev, offset, fields->length,
				   access, &chan->exports);
	if (export == NULL)
		return -rte_errno;
	weir_publish(chan->has_exported, true);
	fields->addr = export->mr->remote_addr;
	fields->key = export->mr->rkey;
	return 0;
}

int
weir_chan_export(struct weir_chan *chan, struct weir_region *region, uint64_t offset,
		 uint64_t length, unsigned int rights, struct weir_token *token)
{
	struct token fields = {.length = length, .rights = rights};
	int result;

	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (region == NULL || length == 0 || rights == 0 || (rights & ~TOKEN_RIGHTS))
		return weir_fail(EINVAL,
				 "an export needs a region, a length and WEIR_RIGHT_* bits");
	if (!weir_range_is_within(offset, length, region->length))
		return weir_fail(ERANGE,
				 "cannot export %" PRIu64 " bytes at offset %" PRIu64
				 " of a region of %zu",
				 length, offset, region->length);
	weir_control_lock();
	result = export_add(chan, region, offset, &fields);
	weir_control_unlock();
	if (result == 0)
		*token = token_encode(&fields);
	return result;
}

static int
export_remove(struct weir_chan *chan, const struct token *fields)
{
	struct weir_export *export;

	LIST_FOREACH(export, &chan->exports, of_holder) {
		if (export->mr->rkey == fields->key && export->mr->remote_addr == fields->addr) {
			weir_export_end(export);
			return 0;
		}
	}
	return weir_fail(ENOENT, "the channel has no export with that token");
}

int
weir_chan_revoke(struct weir_chan *chan, const struct weir_token *token)
{
	struct token fields;
	int result;

	if (weir_check_unforked() < 0)
		return -ECHILD;
	if (token_decode(token, &fields) < 0)
		return -EINVAL;
	weir_control_lock();
	result = export_remove(chan, &fields);
	weir_control_unlock();
	return result;
}

int
weir_token_inspect(const struct weir_token *token, uint64_t *length, unsigned int *rights)
{
	struct token fields;

	if (token_decode(token, &fields) < 0)
		return -EINVAL;
	if (length != NULL)
		*length = fields.length;
	if (rights != NULL)
		*rights = fields.rights;
	return 0;
}
