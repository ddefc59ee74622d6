//! The cases by subject. One that is missing from the list below is reported as dead code.

mod cancel;
mod checkpoints;
mod clock;
mod content;
mod crowds;
mod dead_letters;
mod dedup;
mod due_order;
mod expected;
mod expiry;
mod find;
mod groups;
mod if_exists;
mod leases;
mod ordering;
mod races;
mod rate;
mod reschedule;
mod restart;
mod retention;
mod retries;
mod room;
mod schedules;
mod seek;
mod topics;
mod wakes;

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
                every_call_on_a_missing_group_is_not_found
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

/// Plain functions, so that the cases are compiled here and not again for each store.
macro_rules! export_cases {
    ($($subject:ident { $($case:ident)* })*) => {
        pub mod listed {
            $(pub mod $subject {
                $(pub fn $case(make_fixture: crate::conformance::MakeFixture) {
                    let case = super::super::$subject::$case;
                    crate::conformance::run_case(make_fixture, &move |rig| Box::pin(case(rig)));
                })*
            })*
        }
    };
}

with_cases!(export_cases);
