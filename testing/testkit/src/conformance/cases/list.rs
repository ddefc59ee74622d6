//! Every case by name. One that is missing here is reported as dead code.

/// Hands the list of cases to another macro.
#[doc(hidden)]
#[macro_export]
macro_rules! with_cases {
    ($consumer:path $(, $first:tt)?) => {
        $consumer! {
            $($first)?
            cancel {
                a_cancelled_message_leaves_a_record_and_never_arrives
                an_id_selects_one_message
                a_tag_narrows_the_selection
                cancelling_twice_or_nothing_keeps_the_counts_right
                a_due_message_is_too_late_and_stays
                the_report_goes_by_key_then_timeline_then_earlier_cancellations
                the_report_lists_a_thousand_and_counts_all
                force_ends_a_due_message_in_every_state
                force_cancels_a_scheduled_message_as_usual
            }
            checkpoints {
                steps_apply_in_order_and_last_with_the_checkpoint
                a_replaced_writer_changes_nothing
                one_of_many_writers_wins
                a_checkpoint_goes_with_its_topic
            }
            clock {
                the_test_clock_moves_and_its_offset_survives
                without_a_test_clock_time_cannot_be_moved
                new_messages_are_on_time_after_a_jump
                a_message_once_due_stays_due
                what_was_handed_out_cannot_be_cancelled_after_a_crash
                messages_published_after_a_jump_belong_to_the_producer
                jumps_within_jumps_keep_each_message_on_time
                leases_retries_and_new_groups_work_after_a_jump
                waits_that_began_during_a_jump_start_again
                a_retry_from_a_jump_starts_again_after_a_restart_too
                lag_grows_after_a_jump
                dedup_holds_and_ends_after_a_jump
            }
            content {
                every_field_survives_every_path
                extras_survive_each_way_in_and_out
                bodies_are_never_parsed
                a_nul_is_stored_like_any_character
                fields_at_their_limits_arrive_whole
                replies_stop_growing_at_the_byte_limit
                ids_and_receipts_are_url_safe_and_never_reused
                keys_that_look_alike_are_apart
            }
            crowds {
                a_burst_in_one_millisecond_drains_in_order_while_others_are_served
                a_crowd_behind_a_blocked_key_does_not_stall_other_keys
                one_message_is_found_behind_a_crowd_that_does_not_count
                a_group_holds_a_bounded_number_of_leases
            }
            dead_letters {
                the_last_nack_makes_a_dead_letter
                the_last_lease_dies_at_its_end
                a_rejection_ends_the_attempts_for_one_group
                they_are_listed_in_timeline_order_and_filtered
                filters_choose_what_is_redriven_or_discarded
                a_redrive_starts_again_at_attempt_one_for_this_group
                only_dead_letters_are_counted_and_each_once
                a_redrive_can_be_spread
                a_discard_is_final
            }
            dedup {
                a_repeat_gets_the_first_answer
                key_tag_id_and_topic_must_all_match
                it_holds_whatever_became_of_the_message
                the_window_counts_from_the_first_publish
                it_is_checked_before_if_exists
                a_kept_answer_is_remembered_too
            }
            due_order {
                a_message_waits_for_its_due_time
                first_attempts_go_in_due_order_with_ties_in_publish_order
                a_long_delay_does_not_hold_up_a_short_one
                a_past_due_time_is_kept_and_joins_the_end_of_the_timeline
                a_due_time_long_past_arrives_and_the_store_then_idles
                delays_beyond_32_bits_stay_exact
                none_of_a_thousand_close_delays_is_early
                repeats_go_first_with_the_oldest_time_first
            }
            expected {
                a_group_changes_only_from_what_was_read
                a_topic_changes_only_from_what_was_read
                a_schedule_is_deleted_only_at_its_revision
                concurrent_changes_lose_no_update
            }
            expiry {
                expiry_counts_from_the_due_time
                an_expired_message_dies_instead_of_going_out
                it_is_checked_before_a_repeat_too
                it_never_cuts_a_lease_short
                a_message_with_another_tag_does_not_die_in_a_group
                expired_letters_are_redriven_only_by_id_or_reason
                a_redriven_expired_message_no_longer_expires
                a_letter_that_died_otherwise_still_expires
            }
            filters {
                messages_are_listed_by_tenant
                a_key_prefix_is_plain_text_and_keeps_timeline_order
                dead_letters_are_listed_and_resolved_by_tenant_and_error
                died_by_leaves_out_the_letters_that_came_later
            }
            find {
                filters_narrow_a_listing
                time_filters_go_by_due_time_not_by_position
                cancelled_records_are_listed_by_key_where_they_stood
                a_cursor_outlasts_changes_and_a_restart
                an_unreadable_cursor_is_refused
                an_unknown_id_is_not_found
                a_trace_shows_each_group_by_name
                a_scheduled_message_and_a_ready_retry_are_waiting
            }
            groups {
                each_group_gets_every_message_and_its_consumers_share_them
                receiving_creates_the_topic_and_the_group_if_allowed
                settings_are_kept_as_put
                a_later_put_keeps_start_position_and_leases
                start_now_skips_only_what_is_due
                start_at_a_time_goes_by_when_messages_joined
                tags_choose_what_a_group_gets
                new_tags_apply_to_what_lies_ahead_of_the_cursor
                a_pause_stops_handing_out_until_resume
                a_deleted_group_is_not_found_until_it_is_put_again
                not_even_the_name_of_a_temporary_group_is_kept
                every_call_on_a_missing_group_is_not_found
            }
            history {
                a_producers_changes_are_told_with_their_authors
                every_end_of_a_delivery_is_told
                plain_acks_are_told_each_with_its_author_and_time
                an_ended_lease_is_told_at_its_end_without_any_call
                a_late_ack_follows_the_end_of_its_lease
                a_rejection_and_an_expiry_are_told_and_a_restart_is_not
                a_groups_events_outlast_a_seek_and_go_with_the_group
                only_the_latest_events_are_kept
                an_event_keeps_the_start_of_a_long_error
                a_replacement_starts_afresh_and_a_steps_cancel_is_told
            }
            history_outcomes {
                each_message_keeps_its_outcome_when_the_tags_change
                a_seek_skips_what_it_passes_or_drops_and_undoes_nothing
                a_replay_has_no_outcome_until_it_ends
                what_a_replay_filters_was_not_skipped
                a_seek_skips_what_is_sorted_or_behind_its_key
                a_start_in_the_future_skips_what_joins_before_it
                an_outcome_outlasts_the_retention_and_the_events_of_a_slower_group
            }
            if_exists {
                add_stores_another
                keep_answers_with_the_one_due_first
                replace_removes_them_all_without_a_record
                only_the_same_key_and_tag_match
                a_due_message_is_neither_kept_nor_replaced
                a_cancelled_message_is_neither_kept_nor_replaced
                a_batch_sees_its_own_earlier_entries
                replacing_without_end_leaves_one
            }
            lanes {
                tenants_take_turns_within_a_receive
                tenants_take_turns_from_one_receive_to_the_next
                hundreds_of_tenants_each_get_one_before_any_gets_two
                a_newcomer_does_not_wait_for_another_tenants_backlog
                a_higher_priority_goes_first_but_never_early
                urgent_messages_do_not_upset_the_turn_of_the_others
                a_repeat_goes_first_in_its_own_lane
                repeats_keep_their_priority_and_wait_their_turn
                lanes_outlast_a_restart
                a_busy_group_begins_to_sort_however_the_first_lane_comes
                one_receive_looks_past_a_backlog_of_the_size_that_it_must_sort
                upkeep_sorts_what_a_receive_left_unsorted
            }
            lanes_limits {
                each_tenant_holds_at_most_its_leases_in_one_group
                a_limit_holds_on_a_topic_without_tenants
                a_limit_covers_all_priorities_and_holds_up_no_other_tenant
                every_end_of_a_lease_frees_its_slot_and_wakes_a_receive
                a_repeat_needs_a_slot_too
                settling_an_ended_lease_frees_no_second_slot
                a_restart_neither_leaks_nor_adds_a_slot
                a_new_limit_counts_the_leases_that_are_out
                tenants_that_look_alike_are_apart
                rival_consumers_together_keep_to_the_limits
                the_rate_paces_each_tenant_and_says_when_it_ends
                repeats_use_the_rate_and_filtered_or_expired_messages_do_not
                a_tenant_saves_up_no_burst
                all_three_limits_hold_together
            }
            lanes_order {
                an_order_key_orders_messages_of_different_keys
                an_order_key_takes_the_place_of_the_key
                the_key_still_finds_messages_of_every_order_key
                dedup_ignores_the_order_key_the_tenant_and_the_priority
                a_priority_never_overtakes_within_an_ordering_key
                a_busy_key_does_not_overtake_the_rest_of_its_lane
                a_holder_that_waits_for_its_tenant_keeps_its_key
                a_sorted_holder_that_expires_or_is_removed_frees_its_key
            }
            lanes_sorted {
                it_is_counted_as_ready_and_traced_as_waiting
                lag_is_the_age_of_the_oldest_in_any_lane
                the_tenants_split_ready_and_leased
                the_tenants_of_a_group_that_does_not_sort_are_one
                new_tags_skip_what_is_sorted_and_bring_back_nothing
                new_tags_skip_first_attempts_only_and_free_their_keys
                new_tags_skip_a_whole_backlog
                a_seek_empties_the_lanes_and_a_replay_fills_them_once
                a_deleted_group_or_topic_leaves_no_lane_and_no_slot
                force_takes_it_out_of_its_lane
                it_outlasts_the_retention_and_goes_once_finished
                expiry_is_checked_at_the_hand_out
                one_that_does_not_fit_keeps_its_place_and_takes_no_slot
                it_stays_ready_when_the_clock_is_put_back
            }
            leases {
                a_lease_lasts_as_the_group_or_the_request_says
                an_ack_finishes_a_message_in_any_order
                an_ended_lease_is_a_nack_at_its_end
                every_call_sees_that_a_lease_has_ended
                a_late_ack_counts_until_the_next_delivery
                a_late_nack_snooze_or_extend_counts_and_spends_no_second_attempt
                the_next_delivery_makes_a_receipt_stale
                a_settled_receipt_stays_stale_when_the_attempt_repeats
                stale_receipts_are_reported_in_request_order
                a_receipt_is_good_only_in_its_own_group_and_topic
                extend_counts_from_now_and_keeps_the_receipt
            }
            max_wait {
                a_chain_of_replacements_fires_and_the_next_starts_afresh
                it_caps_a_first_message_and_may_make_one_due_at_once
                the_earliest_twin_begins_the_chain_however_it_came
                a_cancel_breaks_the_chain
                a_duplicate_gets_the_capped_time
            }
            ordering {
                a_key_goes_one_at_a_time_while_others_go_on
                a_key_goes_in_due_order_whatever_the_tags
                a_retry_a_snooze_and_an_ended_lease_block_the_key
                every_kind_of_death_frees_the_key
                force_frees_the_key_and_thins_its_queue
                a_redriven_message_waits_for_its_key
                blocked_keys_outlast_a_restart
                a_seek_forgets_blocked_keys
                turning_order_on_and_off_loses_nothing
            }
            races {
                either_the_cancel_or_the_due_time_wins
                an_ack_at_the_deadline_is_final_if_accepted
                messages_that_fall_due_in_flight_go_out_once_and_in_order
                rival_consumers_never_share_a_message_or_an_ordered_key
                of_rival_publishers_one_creates
                of_rival_saves_of_a_schedule_one_ticks
            }
            rate {
                the_rate_paces_one_group
                an_empty_reply_says_when_the_limit_ends
                repeats_count_and_filtered_or_expired_messages_do_not
                a_rest_saves_up_no_burst
                a_put_changes_the_rate_but_grants_no_allowance
            }
            reschedule {
                a_postponed_message_arrives_once_at_the_new_time
                a_message_brought_forward_does_not_come_again
                a_past_time_joins_the_end_of_the_timeline
                equal_due_times_keep_publish_order
                moving_to_the_same_time_or_there_and_back_loses_nothing
                due_and_cancelled_messages_do_not_move
                a_tag_narrows_what_moves
                a_moved_message_can_be_kept_and_cancelled
            }
            restart {
                every_confirmed_change_survives_a_crash
                a_restart_spends_no_attempt
                an_ack_after_a_restart_counts_or_the_message_comes_again
                gaps_between_acks_are_neither_lost_nor_widened
                a_closed_store_is_unavailable
                a_dropped_call_is_applied_in_whole_or_not_at_all
            }
            retention {
                a_finished_message_stays_for_the_retention_and_then_goes
                a_delay_longer_than_the_retention_is_delivered
                nothing_goes_while_the_topic_has_no_group
                the_slowest_group_holds_a_message_until_it_is_deleted
                a_new_group_or_a_seek_holds_what_was_about_to_go
                unfinished_messages_and_dead_letters_outlast_the_retention
                the_retention_of_a_retried_message_counts_from_its_ack
                a_dead_letter_pins_no_other_message_and_goes_once_discarded
                a_cancelled_record_stays_for_the_retention_and_then_goes
                a_changed_retention_applies_to_what_is_finished_already
            }
            retries {
                the_backoff_grows_and_its_last_entry_repeats
                jitter_lengthens_a_backoff_by_up_to_its_share
                a_short_retry_overtakes_a_long_one
                a_retry_concerns_one_group_and_is_not_scheduled
                the_last_error_is_kept
                a_snooze_spends_no_attempt
                a_delay_does_not_buy_another_attempt
                fewer_allowed_attempts_lose_no_waiting_retry
            }
            room {
                a_receive_stays_within_its_room
                a_message_that_does_not_fit_is_not_leased_and_not_overtaken
                pages_end_at_their_room
            }
            schedules {
                a_first_save_creates_the_schedule_and_its_topic
                ticks_are_published_only_with_the_current_revision
                a_revision_is_never_used_twice_for_one_name
                a_tick_does_not_bring_back_what_was_deleted
                a_topic_lists_its_own_by_name
                due_schedules_come_from_all_topics_up_to_the_limit
                a_schedule_is_due_once_the_clock_is_before_its_validity
            }
            seek {
                earliest_replays_for_one_group_from_attempt_one
                now_skips_the_backlog_but_nothing_scheduled
                a_time_moves_the_group_back_or_ahead
                leases_and_retries_are_dropped_and_dead_letters_stay
                a_letter_redriven_under_replay_is_not_leased_twice
                a_pause_and_the_settings_stay
            }
            shifts {
                each_message_moves_from_its_own_due_time
                what_is_shifted_into_the_past_joins_the_end_in_its_order
                no_shift_goes_before_the_earliest_due_time
                a_mark_moves_a_message_once
                only_the_latest_mark_counts
                a_mark_outlasts_reschedules_without_one
                what_a_mark_made_due_is_not_reported_as_too_late
                a_crowded_key_moves_once_without_a_mark
            }
            timeouts {
                it_shortens_a_longer_lease
                no_extension_goes_beyond_it_and_each_attempt_has_its_own
                past_it_a_receipt_is_stale_only_for_an_extension
                a_restart_grants_no_more_time
            }
            topics {
                publishing_creates_the_topic_if_allowed
                a_put_changes_the_settings_and_nothing_else
                names_that_look_alike_are_apart_and_listed_in_order
                every_call_on_a_missing_topic_is_not_found
                a_deleted_topic_leaves_nothing_to_its_successor
                counts_follow_a_message_through_its_life
                lag_is_the_age_of_the_oldest_ready_message
                forecast_buckets_include_their_start_and_not_their_end
                the_forecast_counts_only_what_is_still_scheduled
            }
            transfer {
                a_moving_topic_refuses_every_change_and_can_be_read
                deliveries_can_be_settled_and_extended
                no_publish_commits_once_the_topic_is_leaving
                upkeep_removes_nothing_during_a_move
                only_a_leaving_topic_is_dumped_and_only_an_arriving_one_restored
                a_dump_lists_everything_in_its_order
                a_cursor_outlasts_restarts_and_messages_that_fall_due
                a_page_of_a_dump_ends_at_its_room
            }
            transfer_items {
                a_foreign_id_works_wherever_an_id_does
                later_ids_never_collide_with_those_that_arrived
                an_outcome_arrives_without_its_events_and_may_be_unknown
                an_item_that_cannot_stand_is_refused_and_leaves_nothing
                odd_times_and_orders_are_refused_or_stored_and_break_nothing
                a_crowd_moves_in_the_largest_pages
            }
            transfer_moves {
                all_that_can_be_read_arrives_and_delivery_goes_on
                a_restore_can_be_repeated_from_any_item
                a_topic_can_move_on_and_come_back
                a_lease_becomes_a_wait_that_spends_no_attempt
                lanes_and_held_keys_arrive
                dead_letters_under_replay_are_neither_revived_nor_lost
                a_start_yet_to_come_and_the_times_of_joining_arrive
                what_was_due_stays_due_under_a_clock_that_is_behind
                what_falls_due_during_a_move_keeps_its_order
                what_was_finished_goes_after_the_retention
            }
            wakes {
                an_earlier_message_wakes_a_receive
                a_sooner_repeat_wakes_a_receive
                a_freed_key_wakes_a_receive
                steering_and_the_clock_wake_a_receive
                a_put_or_a_deletion_tells_of_new_settings
                an_earlier_schedule_wakes_the_engine
                a_finished_message_brings_upkeep_back
            }
        }
    };
}
