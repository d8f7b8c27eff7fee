#!/usr/bin/env bats
# The guest's half of paces_in_guest, in ../full/install.bash.

load ../helpers
load ../full-guest/installed

teardown() {
    explain_failure
    systemctl stop ckptd || true
    lab_close
}

@test "what was installed paces a checkpoint" {
    [[ -n ${CKPTD_GUEST:-} ]] || fail "This installs ckptd, so it is only for the guest."
    lab_open
    (cd "$TEST_FROM" && bash -ec "$TEST_INSTALL")
    umount "$TEST_FROM"
    paces_a_checkpoint
}
