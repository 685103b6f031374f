#!/usr/bin/env bash
# Installs what a purpose needs and this machine lacks, and says what it installs.
#
#     install.sh build [DEVICE] [python] | development | test [drivers] [lint] [packages] | lint | bench | parsers
#
# Each need is a probe and the Debian package that meets it, so a tool that came from elsewhere
# counts. What cannot be installed is reported, and left to fail the step that needs it.
# shellcheck disable=SC2317 # probes and needs are called through variables
set -u
cd "$(dirname "$0")/.." || exit
PATH=$PATH:/usr/sbin:/sbin

VENV=.tools/venv
UV=uv==0.13.8
VULKAN=.tools/vulkan
VULKAN_PACKAGES=(mesa-lavapipe=26.2.3 libvulkan-loader vulkan-validation-layers spirv-tools
    libvulkan-headers spirv-headers)
TORCH=.tools/torch
SWIFTSHADER=.tools/swiftshader
HIP=.tools/hip
WARP=.tools/warp
WARP_VERSION=1.20.1
missing=()

say() { echo "install: $*" >&2; }

# Shows a command's output only if it fails.
quietly() {
    local output
    output=$("$@" 2>&1 </dev/null) || { echo "$output" | tail -n 20 >&2 && false; }
}

# ---- Probes

has_program() { command -v "$1"; }
has_library() { ldconfig -p | grep -E "$1"; }
has_file() { compgen -G "$1"; }

has_header() {
    local prefix prefixes
    IFS=: read -ra prefixes <<<"${CMAKE_PREFIX_PATH:-}"
    for prefix in "${prefixes[@]}"; do
        [ -f "$prefix/include/$1" ] && return
    done
    # shellcheck disable=SC2086 # CFLAGS holds several words
    echo "#include <$1>" | ${CC:-cc} ${CFLAGS:-} -E - || [ -f "/usr/include/$1" ]
}

has_python_headers() {
    [ -f "$(python3 -c 'import sysconfig; print(sysconfig.get_path("include"))')/Python.h" ]
}

# The system's own Python if it will do. It is built with a profile, which most others are not, and
# apt's modules are for it.
tools_python() {
    /usr/bin/python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null &&
        echo /usr/bin/python3 || echo python3
}

# Debian 12 has release 22 only among its security updates. With 19 some tests skip, which CI forbids.
has_lld() {
    has_file '/usr/bin/ld.lld-2[0-9]' || { [ "${CI:-}" != true ] && has_file /usr/bin/ld.lld-19; }
}

has_vulkan_driver() {
    [ -n "${VK_DRIVER_FILES:-}${VK_ICD_FILENAMES:-}" ] ||
        has_file '/usr/share/vulkan/icd.d/*.json' || has_file '/etc/vulkan/icd.d/*.json'
}

# need PACKAGE PROBE...; a PACKAGE such as "a|b" is the first of them that apt knows.
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }

# ---- Needs

need_build() {
    need gcc has_program "${CC:-cc}"
    need libc6-dev has_header stdio.h
    need cmake has_program cmake
    need libvulkan-dev has_header vulkan/vulkan_core.h
    need spirv-headers has_header spirv/unified1/spirv.h
}

need_cpu() {
    need 'libllvm22|libllvm19|libllvm18|libllvm17|libllvm16|libllvm15' \
        has_library 'libLLVM(-|\.so\.)(1[5-9]|[2-9][0-9])'
}

# lld brings the libLLVM of its own release.
need_hip() { need 'lld-22|lld-19' has_lld; }

need_vulkan() {
    need libvulkan1 has_library 'libvulkan\.so\.1'
    need mesa-vulkan-drivers has_vulkan_driver
}

need_python() { need python3-dev has_python_headers; }

need_development() {
    need_build
    need_python
    need libcmocka-dev has_header cmocka.h
    need python3-venv "$(tools_python)" -c 'import ensurepip'
}

need_test() {
    need_development
    need_cpu
    need_hip
    need_vulkan
    need xvfb has_program Xvfb
    need xdotool has_program xdotool
    need ffmpeg has_program ffmpeg
    need python3-cairo "$(tools_python)" -c 'import cairo'
    need libxext6 has_library 'libXext\.so\.6'
    need mandoc has_program mandoc
    need spirv-tools has_program spirv-val
    need vulkan-validationlayers has_file '/usr/share/vulkan/explicit_layer.d/*validation.json'
    need g++ has_program c++
    if [ "$(uname -m)" = x86_64 ]; then
        need gcc-aarch64-linux-gnu has_program aarch64-linux-gnu-gcc
        need libc6-dev-arm64-cross has_file /usr/aarch64-linux-gnu/include/stdio.h
        need qemu-user has_program qemu-aarch64
    fi
}

need_bench() { need_development; }

need_parsers() {
    need_development
    need clang has_program clang
    need libclang-rt-dev has_file '/usr/lib/llvm-*/lib/clang/*/lib/*/libclang_rt.fuzzer*.a'
}

need_drivers() {
    need mesa-vulkan-drivers has_file '/usr/share/vulkan/icd.d/radeon_icd*.json'
}

need_packages() {
    need git has_program git
    need g++ has_program c++
    need pkgconf has_program pkg-config
    need ccache has_program ccache
    need ninja-build has_program ninja
}

need_lint() {
    need_development
    need clang-format has_program clang-format
    need clang-tidy has_program clang-tidy
}

# ---- Installers

first_known() {
    local package
    for package in ${1//|/ }; do
        apt-cache policy "$package" | grep -q 'Candidate: [0-9]' && echo "$package" && return
    done
    say "apt knows no ${1//|/ or }; going on without it"
}

install_packages() {
    [ ${#missing[@]} -gt 0 ] || return 0
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=120)
    local names=("${missing[@]%%|*}") packages=() entry
    [ "$(id -u)" = 0 ] || apt=(sudo "${apt[@]}")
    if command -v apt-get >/dev/null && command -v "${apt[0]}" >/dev/null; then
        say "some packages are missing; updating apt's lists"
        quietly "${apt[@]}" update
        for entry in "${missing[@]}"; do
            # apt would install nothing if one name were unknown.
            mapfile -t -O ${#packages[@]} packages < <(LC_ALL=C first_known "$entry")
        done
        [ ${#packages[@]} -gt 0 ] || return 0
        say "installing ${packages[*]}"
        quietly "${apt[@]}" install -y --no-install-recommends "${packages[@]}" && return
    fi
    say "cannot install these Debian packages; going on without them: ${names[*]}"
}

# uv takes a fraction of pip's time, but does not read pip's settings, such as a mirror.
install_wheels() {
    { "$VENV"/bin/pip install --no-compile "$UV" && "$VENV"/bin/uv pip install -p "$VENV" "$@"; } ||
        "$VENV"/bin/pip install --no-compile "$@"
}

# The copy of the requirements is made last, so an interrupted installation is done again.
install_python_tools() {
    cmp -s scripts/requirements.txt $VENV/requirements.txt && return
    say "installing into $VENV: $(xargs <scripts/requirements.txt)"
    if { $VENV/bin/pip --version >/dev/null 2>&1 || quietly "$(tools_python)" -m venv --clear $VENV; } &&
        quietly install_wheels -r scripts/requirements.txt; then
        cp scripts/requirements.txt $VENV
    else
        rm -rf $VENV
        say "cannot install them; going on with the system's Python"
    fi
}

# One of Taichi's examples imports pycairo, which has no wheel.
link_cairo() {
    local packages module
    packages=$(compgen -G "$VENV/lib/python3*/site-packages") && [ ! -e "$packages/cairo" ] &&
        module=$("$(tools_python)" -c 'import cairo; print(*cairo.__path__)' 2>/dev/null) &&
        ln -sf "$module" "$packages"
}

install_vulkan_tools() {
    [ -n "${ADJOIN_VULKAN_TOOLS:-}" ] || [ -d $VULKAN/include/spirv ] && return
    if ! command -v micromamba >/dev/null; then
        say "without micromamba, tests use the system's Vulkan and skip those that need a newer one"
        return
    fi
    say "installing into $VULKAN from conda-forge: ${VULKAN_PACKAGES[*]}"
    if ! quietly micromamba create -y -p "$PWD/$VULKAN" -c conda-forge "${VULKAN_PACKAGES[@]}"; then
        rm -rf $VULKAN
        say "cannot install them; going on with the system's Vulkan"
    fi
}

# PyPI's PyTorch brings gigabytes of CUDA, and Debian's has no torch.compile.
install_torch() {
    [ -f $TORCH/conda-meta/history ] || ! command -v micromamba >/dev/null && return
    local python
    python=$("$(tools_python)" -c 'import sys; print("python={}.{}".format(*sys.version_info))')
    say "installing into $TORCH from conda-forge: PyTorch for the CPU"
    if ! quietly micromamba create -y --no-pyc -p "$PWD/$TORCH" -c conda-forge \
        'pytorch=2.13.0=cpu_generic*' "$python"; then
        rm -rf $TORCH
        say "cannot install it; going on without the tests that need it"
    fi
}

# Only the benchmark uses Warp, so it stays out of the tests' packages.
install_warp() {
    [ -d $WARP/warp_lang-$WARP_VERSION.dist-info ] && return
    say "installing into $WARP: warp-lang==$WARP_VERSION"
    rm -rf $WARP
    quietly $VENV/bin/pip install --no-deps --target $WARP warp-lang==$WARP_VERSION ||
        say "cannot install it; the benchmark will name it as missing"
}

# unpack PACKAGE FOLDER TAR_OPTION...
unpack() {
    local download
    download=$(mktemp -d)
    mkdir -p "$2"
    if ! (cd "$download" && quietly apt-get download "$1") ||
        ! dpkg --fsys-tarfile "$download"/*.deb | tar -x -C "$2" "${@:3}"; then
        rm -rf "$2"
        say "cannot unpack it; apt's lists may need an update"
    fi
    rm -rf "$download"
}

# Debian has SwiftShader only inside a part of Chromium, which is unpacked and not installed.
install_swiftshader() {
    [ -f $SWIFTSHADER/vk_swiftshader_icd.json ] && return
    say "unpacking SwiftShader from Debian's chromium-common into $SWIFTSHADER"
    unpack chromium-common $SWIFTSHADER --transform 's|.*/||' --wildcards '*vk_swiftshader*'
}

# Likewise HIP's headers, whose package would bring all of an old ROCm.
install_hip_headers() {
    [ -f $HIP/hip/hip_runtime_api.h ] && return
    say "unpacking HIP's headers from Debian's libamdhip64-dev into $HIP"
    unpack libamdhip64-dev $HIP --strip-components 3 ./usr/include/hip
}

[ $# -gt 0 ] || { sed -n 's/^#  *install.sh/usage: install.sh/p' scripts/install.sh >&2 && exit 2; }
for purpose in "${@%%:*}"; do
    case $purpose in
    build | development | test | drivers | lint | packages | bench | parsers | cpu | hip | vulkan | python) "need_$purpose" ;;
    esac
done
case $1 in
test)
    # The installers work side by side, unless one needs what apt is about to bring.
    [[ ${missing[*]} != *python3-venv* ]] || { install_packages && missing=(); }
    { install_vulkan_tools; install_torch; } &
    install_python_tools &
    install_packages
    install_hip_headers
    [ "${2:-}" != drivers ] || install_swiftshader
    wait
    link_cairo
    ;;
bench) install_packages && install_python_tools && install_warp ;;
lint | parsers) install_packages && install_python_tools ;;
*) install_packages ;;
esac
exit 0
