#!/usr/bin/env bash
# The .deb, from its installation to its purge.

# shellcheck source=tests/packages/steps.sh
source /try/steps.sh

prepare_root
step "installing the .deb" apt_get install /try/*.deb
step "  and what it recommends" apt_get satisfy "$(dpkg-query --show --showformat '${Recommends}' covey)"
as_newcomer 'bash /try/use.sh'

# No systemd runs here, so this does what each unit says.
start_unit() {
  local unit=/lib/systemd/system/covey-$1.service
  setting() { sed -n "s/^$1=//p" "$unit"; }
  install -d -o "$(setting User)" -m "$(setting StateDirectoryMode)" "/var/lib/$(setting StateDirectory)"
  env --chdir "$(setting WorkingDirectory)" "$(setting Environment)" OPTIONS="$2" \
    runuser --user "$(setting User)" -- sh -c "exec $(setting ExecStart)" 2>"/try/$1.log" &
}
start_unit head '--listen 127.0.0.1:0'
await 'listens on' /try/head.log
start_unit worker ''
await 'joined as' /try/worker.log
access="COVEY_ADDRESS=$(grep -oPm1 'listens on \K\S+' /try/head.log) COVEY_TOKEN=$(cat /var/lib/covey/token)"
step "a sweep on the services' cluster" as_newcomer "export $access
  covey run --name who -p x=1 -- id; covey logs who 1"
expect 'uid=[0-9]+\(covey\)'
step "an actor there" as_newcomer "$access python3 /usr/share/doc/covey/examples/python/parameter_server.py"
expect '^weights:'
# shellcheck disable=SC2046
kill $(jobs -p)
wait || true

step "installing bash-completion" apt_get install bash-completion
# shellcheck disable=SC2016
step "completing a command" as_newcomer 'set +e; source /usr/share/bash-completion/bash_completion
  _completion_loader covey; COMP_LINE="covey resu" COMP_POINT=10 _covey covey; echo "${COMPREPLY[*]}"'
expect '^results resume$'

step "installing a compiler, and what the package suggests" apt_get satisfy \
  "g++, make, cmake, $(dpkg-query --show --showformat '${Suggests}' covey)"
step "an actor in C++, with find_package(Covey)" as_newcomer '
  cmake -S /usr/share/doc/covey/examples/cpp -B examples
  cmake --build examples --target parameter_server
  examples/parameter_server'
expect '^slope (3|2\.9)'

step "purging it" apt_get purge covey
step "  and only the data is left" find /etc /usr /var/lib -path /var/lib/covey -prune -o -ipath '*covey*' -print
[[ -z $output && -f /var/lib/covey/head.db ]] || fail "files are left, or the data is gone"
