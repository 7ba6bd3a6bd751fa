#!/usr/bin/env bash
# The wheel, on a host that has Python and none of Covey's libraries.

# shellcheck source=tests/packages/steps.sh
source /try/steps.sh

prepare_root
step "installing Python" apt_get install python3-venv python3-cloudpickle python3-starlette
step "  and no gRPC, Protobuf or Boost" dpkg-query --show
! grep -E 'grpc|protobuf|absl|boost' <<<"$output" || fail "the root is not clean"

# It sees Debian's packages, so that no index is needed.
# shellcheck disable=SC2016
step "installing the wheel in a virtual environment" as_newcomer \
  'python3 -m venv --system-site-packages venv; venv/bin/pip install --no-index "$(echo /try/*.whl)[serve]"'
as_newcomer 'source venv/bin/activate; bash /try/use.sh'

task='-c "import covey; print(covey.get(covey.remote(lambda: 6 * 7).remote()))"'
step "a task, with the environment not active" as_newcomer "venv/bin/python $task"
expect '^42$'
step "a task, with the wheel installed in a plain folder" as_newcomer \
  "venv/bin/pip install --no-index --no-deps --target plain /try/*.whl; PYTHONPATH=plain python3 $task"
expect '^42$'

step "uninstalling it" as_newcomer 'venv/bin/pip uninstall --yes covey'
step "  and nothing is left" find /home/newcomer/venv -ipath '*covey*' ! -type d
[[ -z $output ]] || fail "those files are left"
