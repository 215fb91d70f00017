# Sourced by the other scripts. Builds and Python environments live in the user's cache, shared
# between clones.

repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache="${XDG_CACHE_HOME:-$HOME/.cache}/deltawire"
export CARGO_TARGET_DIR="${CARGO_TARGET_DIR:-$cache/target}"

# build_server debug|release: points DELTAWIRE_BIN at a fresh build, unless it is set already.
build_server() {
    [ -z "${DELTAWIRE_BIN:-}" ] || return 0
    # The whole workspace, so that `cargo test` finds its dependencies built with the same features.
    cargo build --locked --workspace --profile "${1/debug/dev}" --manifest-path "$repository/Cargo.toml"
    export DELTAWIRE_BIN="$CARGO_TARGET_DIR/$1/deltawire"
}

# use_python NAME REQUIREMENTS: puts an environment with those packages on the PATH.
use_python() {
    local venv="$cache/$1"
    if ! cmp -s "$2" "$venv/requirements.txt"; then
        echo "Installing Python packages into $venv" >&2
        [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
        "$venv/bin/pip" install --quiet --disable-pip-version-check -r "$2" >&2
        cp "$2" "$venv/requirements.txt"
    fi
    export PATH="$venv/bin:$PATH"
}

# use_programs NAME...: puts them on the PATH from conda-forge, if micromamba is there to fetch them.
use_programs() {
    local program
    for program in "$@"; do
        export PATH="$PATH:$cache/$program/bin"
        if ! command -v "$program" >/dev/null && command -v micromamba >/dev/null; then
            micromamba create --yes --quiet --prefix "$cache/$program" -c conda-forge "$program" >&2
        fi
    done
}

# use_emulators: installs SeaweedFS and Azurite where the tests look, if micromamba and npm are there.
use_emulators() {
    if [ ! -x "$cache/seaweedfs/bin/weed" ] && command -v micromamba >/dev/null; then
        micromamba create --yes --quiet --prefix "$cache/seaweedfs" -c conda-forge seaweedfs=4.18 >&2
    fi
    # Later versions need Node.js 22.
    if [ ! -x "$cache/azurite/node_modules/.bin/azurite-blob" ] && command -v npm >/dev/null; then
        npm install --prefix "$cache/azurite" --ignore-scripts --no-audit --no-fund \
            --loglevel=error azurite@3.35.0 >&2
    fi
}
