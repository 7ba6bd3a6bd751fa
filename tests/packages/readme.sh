#!/usr/bin/env bash
# The README's commands and its Python program, as a user who has git and sudo would type them.

# shellcheck source=tests/packages/steps.sh
source /try/steps.sh

prepare_root
step "installing git and sudo" apt_get install git sudo
echo 'newcomer ALL=(ALL) NOPASSWD: ALL' >/etc/sudoers.d/newcomer
chown -R newcomer /try
step "cloning" as_newcomer \
  'git clone /try/covey.git; mkdir .cache; [[ ! -d /try/ccache ]] || mv /try/ccache .cache'

# blocks LANGUAGE
blocks() { sed -n "/^\`\`\`$1\$/,/^\`\`\`\$/{/^\`/!p}" /home/newcomer/covey/README.md; }

blocks python >/try/program.py
{
  echo 'source tests/e2e/manual/terminals.sh; set -v'
  # The tests are optional, and take long.
  blocks sh | grep -v '^scripts/test'
  echo '/usr/bin/python3 /try/program.py | grep -Fx "[0, 1, 4, 9]"'
} >/try/typed.sh
# ccache tells locales apart.
as_newcomer "cd covey; LANG=$LANG bash -e /try/typed.sh"
