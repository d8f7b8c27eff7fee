# shellcheck shell=bash
# What the tests of installing share.

# links_resolve DIRECTORY: each link from an installed page to a file leads to one.
links_resolve() {
    local page target count=0
    while IFS=: read -r page target; do
        [[ -e ${page%/*}/$target ]] || fail "$page links to $target, which is not installed" || return
        ((++count))
    done < <(grep -roP --include='*.md' '\]\(\K(?![a-z]+:)[^)#]+' "$1")
    ((count > 0))
}

# paces_in_guest DIRECTORY COMMAND: a fresh guest runs the command there to install ckptd, loses
# sight of the directory, and has a checkpoint paced.
paces_in_guest() {
    mkdir "$LAB/results"
    cp -a "$TEST_TEMPLATE" "$LAB/results/template"
    GUEST_SHARE=$1 GUEST_RESULTS=$LAB/results TEST_TEMPLATE=/results/template TEST_FROM=$1 TEST_INSTALL=$2 \
        "$LAB_TREE/lab/guest/run" bats --tap tests/installed/paces.bats 3>&- | tee "$LAB/guest.tap"
    grep -q '^ok 1 ' "$LAB/guest.tap"
}
