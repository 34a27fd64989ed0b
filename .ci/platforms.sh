# The stages of .ci/run for other platforms. Each takes that platform's Python, with its
# headers, from conda-forge, and its NumPy and other dependencies as wheels.

debian_packages() {  # NAME...
    local installed
    installed=$(dpkg-query -Wf '${db:Status-Status}\n' "$@" 2>&1 | sort -u) || true
    [[ $installed == installed ]] && return
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qqy --no-install-recommends "$@" >/dev/null
}

enter_cross_tree() {  # PLATFORM: the stages share one translation of the .pyx files
    conda_prefix "$1" --platform "$1" python=3.11
    if [[ ! -d $WORK/cross-tools ]]; then
        enter_new_environment cross-tools 3.11
        pip install $(python "$ROOT/.ci/requirements.py" build)
    fi
    source "$WORK/cross-tools/bin/activate"
    export ZIG_GLOBAL_CACHE_DIR=$WORK/zig ZIG_LOCAL_CACHE_DIR=$WORK/zig
    copy_tree "$WORK/cross"
    cd "$WORK/cross"
}

build_core() {  # SUFFIX [BUILD_EXT ARGUMENT...], in place
    SETUPTOOLS_EXT_SUFFIX=$1 quietly python setup.py -q build_ext --inplace "${@:2}"
}

install_wheels() {  # SITE-PACKAGES PIP-ARGUMENT...
    [[ -d $1/pytest ]] || pip install --no-compile --only-binary :all: --target "$@" \
        $(python .ci/requirements.py dependencies wheel-test)
}

test_as_wheel() {  # PYTHON...: cibuildwheel's test command, with another interpreter
    local arguments
    arguments=$(sed -n 's/^test-command = "python \(.*\)"$/\1/p' pyproject.toml)
    timeout 900 "$@" ${arguments:?} </dev/null 2>&1 | cat  # Wine's Python needs a pipe
}

stage_arm() {
    local prefix=$WORK/linux-aarch64
    debian_packages qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
    enter_cross_tree linux-aarch64
    CC=aarch64-linux-gnu-gcc LDSHARED="aarch64-linux-gnu-gcc -shared" \
        build_core .cpython-311-aarch64-linux-gnu.so -I "$prefix/include/python3.11"
    install_wheels "$prefix/lib/python3.11/site-packages" \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64
    test_as_wheel qemu-aarch64 -cpu neoverse-n1 -L /usr/aarch64-linux-gnu "$prefix/bin/python"
}

stage_windows() {
    local prefix=$WORK/win-64 status=0
    debian_packages wine wine64
    enter_cross_tree win-64
    build_core .cp311-win_amd64.pyd --plat-name win-amd64 -I "$prefix/include" -L "$prefix/libs"
    # pip reads the wheels' conditions as on Linux, and so would leave out the last two.
    install_wheels "$prefix/Lib/site-packages" --platform win_amd64 colorama tzdata
    # Wine's own C library lacks functions that NumPy needs, so take Python's.
    export WINEPREFIX=$WORK/wine WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase=n,b"
    test_as_wheel wine "$prefix/python.exe" || status=$?
    wineserver --wait
    return $status
}

stage_macos() {
    enter_cross_tree osx-arm64
    quietly python setup.py -q egg_info  # translates the .pyx files
    find build/cython -name '*.c' | quietly xargs -P 2 -I FILE \
        python -m ziglang cc --target=aarch64-macos -O0 -g0 -fno-sanitize=all \
        -I nbsgd/_core/simd -I "$WORK/osx-arm64/include/python3.11" \
        -Werror=implicit-function-declaration -Werror=int-to-pointer-cast \
        -Werror=pointer-to-int-cast -c FILE -o FILE.o
}

stage_workflow() {
    local workflow=$ROOT/.github/workflows/release.yml platform
    conda_prefix actionlint actionlint
    "$WORK/actionlint/bin/actionlint" "$workflow"
    enter_new_environment cibuildwheel 3.11
    pip install "$(grep -o 'cibuildwheel~=[0-9.]*' "$workflow")"
    cd "$ROOT"
    for platform in linux macos windows; do
        cibuildwheel --platform $platform --print-build-identifiers | grep cp311
    done
}
