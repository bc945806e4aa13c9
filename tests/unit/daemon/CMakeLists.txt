gputune_unit_test(lines gt_base)
gputune_unit_test(runner_replies gt_queue)
gputune_unit_test(schedule gt_queue)
gputune_unit_test(store_turns gt_base)
