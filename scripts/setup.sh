# Sourced by the scripts beside it: moves to the project's root and gives them two ways to install what they need.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PATH="$PWD/.venv/bin:$PATH:/usr/sbin:/sbin"
# Some CI images set this, and every short-lived Python then compiles its imports again.
unset PYTHONDONTWRITEBYTECODE

# Each argument is a Debian package, or COMMAND=PACKAGE when any copy of the command will do.
need_packages() {
    local missing=() wanted sudo=()
    for wanted in "$@"; do
        if [[ $wanted == *=* ]]; then
            command -v "${wanted%=*}" >/dev/null || missing+=("${wanted#*=}")
        elif [[ $(dpkg-query --show --showformat '${Status}' "$wanted" 2>/dev/null) != *" installed" ]]; then
            missing+=("$wanted")
        fi
    done
    ((${#missing[@]})) || return 0
    if ! command -v apt-get >/dev/null; then
        echo "Install your system's equivalents of these Debian packages: ${missing[*]}" >&2
        return 0
    fi
    echo "Installing Debian packages: ${missing[*]}" >&2
    ((EUID == 0)) || sudo=(sudo)
    # One broken third-party source fails the update, though the packages may all be there.
    "${sudo[@]}" apt-get update -qq || true
    "${sudo[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs the project into .venv with the given extras, unless pyproject.toml is as it was the last time.
need_project() {
    local stamp=".venv/installed${1:+-$1}"
    cmp --silent pyproject.toml "$stamp" && return 0
    python3 -c 'import ensurepip' 2>/dev/null || need_packages python3-venv
    echo "Installing hil into .venv" >&2
    [[ -x .venv/bin/pip ]] || python3 -m venv .venv
    .venv/bin/pip install --quiet --editable ".${1:+[$1]}"
    cp pyproject.toml "$stamp"
}
