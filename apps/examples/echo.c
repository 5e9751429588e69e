/* SPDX-License-Identifier: BSD-3-Clause */

/*
 * Both ends of an echo service. In two terminals:
 *
 *   echo shm://demo             serves one client
 *   echo shm://demo "a text"    sends the text and prints what comes back
 */

#include <err.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include <rte_eal.h>
#include <rte_mbuf.h>

#include <weir.h>

/* The message that waits for the channel to take it. */
static struct rte_mbuf *outgoing;

static struct rte_mbuf *
make_message(struct weir_poller *poller, const char *text)
{
	struct rte_mbuf *message = weir_alloc(poller, strlen(text));

	if (message == NULL)
		errx(1, "%s", weir_last_error());
	for (struct rte_mbuf *part = message; part != NULL; part = part->next) {
		memcpy(rte_pktmbuf_mtod(part, char *), text, part->data_len);
		text += part->data_len;
	}
	return message;
}

static void
print_reply(struct weir_chan *chan)
{
	struct rte_mbuf *reply;

	if (weir_rx_burst(chan, &reply, 1) == 0)
		return;
	for (struct rte_mbuf *part = reply; part != NULL; part = part->next)
		fwrite(rte_pktmbuf_mtod(part, char *), 1, part->data_len, stdout);
	putchar('\n');
	rte_pktmbuf_free(reply);
	weir_chan_close(chan);
}

static void
run(struct weir_poller *poller, bool serving)
{
	struct weir_event event;

	for (;;) {
		if (weir_poll(poller, &event, 1) == 0)
			continue;
		if (event.type == WEIR_EVENT_CLOSED)
			break;
		if (event.type == WEIR_EVENT_LISTENER_FAILED)
			errx(1, "the device was removed");
		if (!serving)
			print_reply(event.chan);
		else if (outgoing == NULL) /* Not reading is what slows the sender down. */
			weir_rx_burst(event.chan, &outgoing, 1);
		if (outgoing != NULL && weir_tx_burst(event.chan, &outgoing, 1) == 1)
			outgoing = NULL;
	}
	if (event.status != 0)
		errx(1, "%s", weir_chan_reason(event.chan));
	rte_pktmbuf_free(outgoing);
	weir_chan_release(event.chan);
}

int
main(int argc, char **argv)
{
	bool serving = argc == 2;
	struct weir_poller *poller;

	if (argc != 2 && argc != 3)
		errx(2, "give an address to serve at, or an address and a text to send");
	if (weir_eal_init(0, NULL, NULL, 0) < 0 ||
	    (poller = weir_poller_create("max_channels=1")) == NULL)
		errx(1, "%s", weir_last_error());
	if (serving ? weir_chan_listen(poller, argv[1], NULL, NULL) == NULL
		    : weir_chan_connect(poller, argv[1], NULL, NULL) == NULL)
		errx(1, "%s", weir_last_error());
	if (!serving)
		outgoing = make_message(poller, argv[2]);
	run(poller, serving);
	weir_poller_destroy(poller);
	rte_eal_cleanup();
	return 0;
}
