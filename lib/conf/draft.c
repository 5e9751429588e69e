/* SPDX-License-Identifier: BSD-3-Clause */

#include "conf/draft.h"

#include <stdbool.h>
#include <stdlib.h>

#include "base/error.h"

int
weir_draft_open(struct weir_draft *draft)
{
	draft->stream = open_memstream(&draft->text, &draft->length);
	return draft->stream == NULL ? weir_fail(ENOMEM, "out of memory") : 0;
}

char *
weir_draft_close(struct weir_draft *draft)
{
	bool failed = ferror(draft->stream);

	if (fclose(draft->stream) == 0 && !failed)
		return draft->text;
	free(draft->text);
	return weir_fail_no_memory();
}

int
weir_draft_fail(struct weir_draft *draft)
{
	char *sentence = weir_draft_close(draft);
	int result = sentence == NULL ? -ENOMEM : weir_fail(EINVAL, "%s", sentence);

	free(sentence);
	return result;
}
