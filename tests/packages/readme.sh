#!/usr/bin/env bash
# The commands of the README's first screen, as a user who has git and sudo would type them.

# shellcheck source=tests/packages/steps.sh
source /try/steps.sh

prepare_root
step "installing git and sudo" apt_get install git sudo
echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/newcomer
chown -R newcomer /try
step "cloning" as_newcomer \
  'git clone /try/covey.git; mkdir .cache; [[ ! -d /try/ccache ]] || mv /try/ccache .cache'

# All but the optional tests. What runs until Ctrl-C gets that after a while.
sed -n '/^## /q; /^```sh$/,/^```$/{/^```/!p}' /home/newcomer/covey/README.md |
  sed -E '/^scripts\/test/d; s/^(.*)# until Ctrl-C$/timeout --signal INT 5 \1 || (($? == 124))/' \
    >/try/typed.sh
as_newcomer 'cd covey; bash -ev /try/typed.sh'
