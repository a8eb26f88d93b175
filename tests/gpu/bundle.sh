#!/usr/bin/env bash
# Usage: tests/gpu/bundle.sh BUILD PYTHON
#
# Packs what tests/gpu/check.py needs, laid out as in the checkout, with the system libraries other
# than glibc's, and pytest.
set -euo pipefail

cd "$(dirname "$0")/../.."
build=$(realpath "$1") python=$2
readonly MOST_BYTES=$((40 << 20))
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
bundle=$scratch/accel-gpu-check archive=$build/accel-gpu-check.tar.gz
mkdir -p "$bundle"/{build,bundled/lib}

cp -r --parents LICENSE pyproject.toml docs/gpu.md libaccel/include python/src bench/python/*.py \
    python/tests/{conftest,gpu_support,test_gpu*}.py tests/gpu/check.py tests/test_demo.sh "$bundle"
read -ra suites <"$build/tests/gpu-suites"
(cd "$build" && cp -rL --parents bin lib/libaccel.so.0 examples bench/accel-models python/accel \
    sim/{libcuda.so.1,executor} "${suites[@]/#/tests/}" tests/{gpu-suites,gpu-questions,acceld-*} \
    "$bundle/build")
cp -P "$build"/sim/libcublas.so.* "$bundle/build/sim"
find "$bundle" -name __pycache__ -prune -exec rm -r {} +

binaries=()
while read -r file; do
    [[ $(head -c 4 "$file" | tr -d '\0') != $'\177ELF' ]] || binaries+=("$file")
done < <(find "$bundle/build" -type f)
for file in "${binaries[@]}"; do
    objcopy --strip-debug "$file"
done

glibc='/(libc|libm|libmvec|libdl|librt|libpthread|ld-linux[^/]*)\.so'
ldd "${binaries[@]}" | awk '$2 == "=>" && $3 ~ /^\// { print $3 }' | sort -u |
    grep -vE "^$bundle/|/libcuda\.so|$glibc" | xargs cp -L -t "$bundle/bundled/lib"
# Only a rehearsal runs the simulator, which may need a later one.
needed=$(printf '%s\n' "${binaries[@]}" "$bundle"/bundled/lib/* | grep -v "^$bundle/build/sim/" |
    xargs -d '\n' objdump -p | grep -oP 'GLIBC_\K[0-9.]+' | sort -uV | tail -n 1)

# Pure Python, and with what the oldest supported version lacks.
"$python" -m pip install --quiet --disable-pip-version-check --no-compile --only-binary=:all: \
    --platform any --python-version 3.10 --target "$bundle/bundled/python" \
    "$(grep '^pytest' python/requirements/test.txt)" exceptiongroup tomli

cat >"$bundle/gpu-check" <<END
#!/bin/sh
# Usage: [PYTHON=python3] ./gpu-check [--rehearse | --rehearse-all]
#
# Needs glibc $needed, bash, an NVIDIA driver for CUDA 12 or later, cuBLAS, and Python 3.10 or later with
# PyTorch. Any Python but $("$python" -c 'import sys; print("%d.%d" % sys.version_info[:2])') needs its headers and a C compiler too.
cd "\$(dirname "\$0")" || exit
found=\$(getconf GNU_LIBC_VERSION | cut -d ' ' -f 2)
if ! printf '%s\n' $needed "\$found" | sort -CV; then
    echo "gpu-check: this bundle needs glibc $needed, and the machine has \$found; make it on an older system" >&2
    exit 1
fi
exec "\${PYTHON:-python3}" tests/gpu/check.py build "\$@"
END
chmod +x "$bundle/gpu-check"

tar -czf "$archive" --owner=0 --group=0 -C "$scratch" accel-gpu-check
bytes=$(stat -c %s "$archive")
echo "$archive: $(numfmt --to=iec-i --suffix=B "$bytes"); it needs glibc $needed. Unpack it, and run ./gpu-check."
((bytes < MOST_BYTES)) || { echo "$0: that is over 40 MiB" >&2 && exit 1; }
