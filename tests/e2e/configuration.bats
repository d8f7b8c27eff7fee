#!/usr/bin/env bats
# Drop-in files through the program, and the manual pages against the program.

load ../helpers

setup() {
    open_pretended_cluster
}

@test "drop-in files count for the check, the dump and a reload" {
    drop_in=$LAB/ckptd.ini.d/local.ini
    daemon_start
    mkdir "$LAB/ckptd.ini.d"
    printf '%s\n' "[cluster lab]" "policy = observe" >"$drop_in"
    contains "$("$CKPTD" --check-config --config "$LAB/ckptd.ini" 2>&1)" "$drop_in is valid"
    contains "$("$CKPTD" --dump-config --config "$LAB/ckptd.ini")" "$PGDATA"$'\npolicy = observe'
    kill -s HUP "$(pid_of ckptd)"
    wait_for 20 status_is '.clusters[0].policy == "observe"'

    echo "polcy = adaptive" >>"$drop_in"
    refused "$drop_in:3: unknown key" "$CKPTD" --check-config --config "$LAB/ckptd.ini"
    kill -s HUP "$(pid_of ckptd)"
    wait_for 20 grep -q "$drop_in:3: .*the old settings stay" "$LAB/ckptd.log"
    status_is '.clusters[0].policy == "observe"'

    rm "$drop_in"
    kill -s HUP "$(pid_of ckptd)"
    wait_for 20 status_is '.clusters[0].policy == "adaptive"'
    daemon_stop
}

@test "the manual pages have each key with its default, each option, and no others" {
    manual=$LAB_TREE/man/ckptd.ini.5.scd
    same_lines <("$CKPTD" --dump-config --config "$LAB/ckptd.ini" | grep -oE '^[a-z_]+' | sort -u) \
        <(grep -oP '^\*\K[a-z_]+(?=\* = )' "$manual" | sort)
    same_lines <("$CKPTD" --dump-config --config /dev/null | grep ' = ' | sort) \
        <(sed -nE 's/^\*([a-z_]+)\* = .* \(default: (.*)\)$/\1 = \2/p' "$manual" | sort)
    same_lines <("$CKPTD" --help | grep -oE -- '--[a-z-]+' | sort -u) \
        <(grep -oP '^\*\K--[a-z-]+' "$LAB_TREE/man/ckptd.8.scd" | sort)
}
