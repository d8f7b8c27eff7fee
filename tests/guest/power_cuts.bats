#!/usr/bin/env bats
# A short slice of full-guest/power_cuts.bats.

load ../helpers
load ../full-guest/power_cuts

@test "power cuts in a paced checkpoint's writes and fsyncs lose no commit and damage no page" {
    survives_cuts ext4 2
}
