#!/usr/bin/env bash
# Usage: scripts/python-env.sh GROUP...
#
# Prints a Python interpreter that has the packages in python/requirements/GROUP.txt. That is
# $PYTHON, as it is, if that is set. Otherwise it belongs to the one virtual environment in $VENV
# (build/venv by default), which is made or added to as needed.
set -euo pipefail

cd "$(dirname "$0")/.."
for group in "${@:-}"; do
    if [[ ! -f python/requirements/$group.txt ]]; then
        echo "usage: $0 {test|torch|bench|tensorflow|lint}..." >&2
        exit 2
    fi
done

if [[ -n ${PYTHON:-} ]]; then
    command -v "$PYTHON" || { echo "$0: cannot find PYTHON, $PYTHON" >&2 && exit 1; }
    exit
fi

venv=$(realpath -m "${VENV:-build/venv}")
mkdir -p "$venv"
exec {lock}>"$venv/lock"
flock "$lock"

if [[ ! -x $venv/bin/pip ]]; then
    scripts/install-packages.sh python >&2
    python3 -m venv "$venv" >&2
fi

# A copy of a group's list shows that it is installed.
lacking=()
for group; do
    cmp -s "python/requirements/$group.txt" "$venv/$group.txt" ||
        lacking+=("python/requirements/$group.txt")
done
if ((${#lacking[@]} > 0)); then
    echo "Installing into $venv: ${lacking[*]}" >&2
    "$venv/bin/pip" install --quiet --disable-pip-version-check "${lacking[@]/#/--requirement=}" >&2
    cp "${lacking[@]}" "$venv"
fi
echo "$venv/bin/python"
