/* SPDX-License-Identifier: BSD-3-Clause */

/* The arithmetic of the three windows and of the budget. */

#include "credit/credit.h"
#include "common/check.h"
#include "credit/budget.h"
#include "credit/sendq.h"

Test(credit, room_follows_the_peers_limit_across_the_wrap)
{
	union credit_news news = credit_news_start();
	struct credit_tx tx = credit_tx_start();

	CHECK_EQ(credit_data_room(&tx, news), 0);
	for (unsigned int round = 0; round < 40000; round++) {
		CHECK(credit_hear(&news, news.peer_limit + 5, news.peer_control_seen, 5));
		CHECK_EQ(credit_data_room(&tx, news), 5);
		credit_sent(&tx, news, 5, 0);
		CHECK_EQ(credit_data_room(&tx, news), 0);
	}
}

Test(credit, counts_that_retreat_or_leap_are_not_heard)
{
	const union credit_news start = credit_news_start();
	union credit_news news = start;

	CHECK(!credit_hear(&news, start.peer_limit - 1, start.peer_control_seen, 16));
	CHECK(!credit_hear(&news, start.peer_limit + 17, start.peer_control_seen, 16));
	CHECK(!credit_hear(&news, start.peer_limit, start.peer_control_seen - 1, 16));
	CHECK(!credit_hear(&news, start.peer_limit, start.peer_control_seen + 4, 16));
	CHECK(news.word == start.word);
	CHECK(credit_hear(&news, start.peer_limit + 16, start.peer_control_seen + 3, 16));
}

Test(credit, a_grant_is_due_at_half_the_window_or_when_the_peer_has_nothing)
{
	union credit_news news = credit_news_start();
	struct credit_tx tx = credit_tx_start();

	news.limit += 64;
	credit_sent(&tx, news, 0, 0);
	for (unsigned int read = 1; read <= 32; read++) {
		news.received++;
		news.limit++;
		CHECK_EQ(credit_grant_due(&tx, news), read == 32);
	}
	credit_sent(&tx, news, 0, 0);
	news.received = news.limit;
	CHECK(!credit_grant_due(&tx, news));
	news.limit++;
	CHECK(credit_grant_due(&tx, news));
}

Test(credit, the_last_control_slot_is_for_an_acknowledgement)
{
	union credit_news news = credit_news_start();
	struct credit_tx tx = credit_tx_start();

	for (unsigned int i = 0; i < 2; i++) {
		CHECK(credit_control_allowed(&tx, news));
		credit_sent(&tx, news, 0, 1);
	}
	news.control_seen++;
	CHECK(!credit_control_allowed(&tx, news));
	news.control_seen++;
	CHECK(credit_control_allowed(&tx, news));
	credit_sent(&tx, news, 0, 1);
	news.control_seen += 2;
	CHECK(!credit_control_allowed(&tx, news));
}

Test(credit, a_control_frame_is_seen_once_the_peers_count_covers_it)
{
	union credit_news news = credit_news_start();
	struct credit_tx tx = credit_tx_start();

	for (unsigned int round = 0; round < 300; round++) {
		uint8_t second = tx.control_sent + 2;

		credit_sent(&tx, news, 0, 3);
		for (unsigned int seen = 1; seen <= 3; seen++) {
			news.peer_control_seen++;
			CHECK_EQ(credit_control_seen(&tx, news, second), seen >= 2);
		}
	}
}

Test(sendq, a_completion_frees_each_slot_once)
{
	struct sendq sq = sendq_start(16, 4);
	uint16_t start = sq.posted;

	sendq_post(&sq, 12, true);
	CHECK_EQ(sendq_complete(&sq, start + 10), 10);
	CHECK_EQ(sendq_complete(&sq, start + 10), 0);
	CHECK_EQ(sendq_complete(&sq, start + 9), 0);
	CHECK_EQ(sendq_complete(&sq, start + 13), 0);
	CHECK_EQ(sendq_used(&sq), 2);
}

Test(sendq, a_signal_comes_before_the_data_slots_run_out)
{
	for (uint16_t interval = 1; interval < 40; interval++) {
		struct sendq sq = sendq_start(16, interval);

		while (sendq_data_room(&sq) > 0) {
			sendq_post(&sq, 1, sendq_until_signal(&sq) == 1);
			CHECK(sendq_tail(&sq) < interval);
		}
		CHECK_EQ(sendq_used(&sq), 16 - SENDQ_CONTROL_SLOTS);
		CHECK_EQ(sendq_tail(&sq), 0);
		CHECK(sendq_has_control_room(&sq));
	}
}

Test(budget, windows_leave_room_for_the_largest_message)
{
	struct budget budget = budget_start(100, 60, 0);

	CHECK(budget_admit(&budget, 10));
	CHECK_EQ(budget_grow(&budget, 0, 100), 18);
	CHECK(budget_admit(&budget, 12));
	CHECK(!budget_admit(&budget, 1));
	CHECK(budget_reserve(&budget, 60));
	CHECK(!budget_reserve(&budget, 1));
}

Test(budget, reservations_borrow_a_quarter_of_what_windows_may_have)
{
	struct budget budget = budget_start(100, 1000, 0);

	CHECK_EQ(budget.message_share, 75);
	CHECK(budget_admit(&budget, 5));
	CHECK(!budget_reserve(&budget, 82));
	CHECK(budget_reserve(&budget, 81));
	CHECK(budget_admit(&budget, 14));
	CHECK_EQ(budget_grow(&budget, 0, 1), 0);
	CHECK(!budget_admit(&budget, 1));
	budget_unreserve(&budget, 81);
	CHECK(budget_admit(&budget, 6));
}

Test(budget, growth_above_a_fair_share_goes_to_those_below_it)
{
	struct budget budget = budget_start(260, 100, 0);

	CHECK_EQ(budget_grow(&budget, 0, 1000), 70);
	CHECK_EQ(budget_grow(&budget, 70, 1000), 0);
	CHECK_EQ(budget_excess(&budget, 70), 0);

	CHECK_EQ(budget_grow(&budget, 0, 1000), 10);
	CHECK_EQ(budget_excess(&budget, 10), 0);
	CHECK_EQ(budget_excess(&budget, 70), 10);
	budget_shrink(&budget, 70, 10);
	CHECK_EQ(budget_grow(&budget, 60, 1000), 0);
	CHECK_EQ(budget_grow(&budget, 10, 1000), 10);

	budget_shrink(&budget, 60, 60);
	CHECK_EQ(budget.grown, 1);
	CHECK_EQ(budget_grow(&budget, 20, 1000), 50);
}

Test(budget, growth_and_reservations_leave_room_for_every_channel_that_fits)
{
	struct budget budget = budget_start(1100, 100, 700);

	CHECK_EQ(budget_grow(&budget, 0, 1000) + budget_grow(&budget, 0, 1000), 200);
	CHECK(!budget_reserve(&budget, 201));
	CHECK(budget_reserve(&budget, 200));
	CHECK(budget_admit(&budget, 700));
	CHECK_EQ(budget_start(1100, 100, 900).growth_limit, 500);
}
