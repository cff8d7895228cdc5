"""The C stays within what MSVC is documented to take. GCC does the checking; MSVC is never run.

Each source is preprocessed as for Windows and searched for what MSVC lacks. It is then compiled as
strict C11 with vectors that are structs, as they are there, so that an operator on one is an error.
"""

import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        platform.machine() != "x86_64" or not shutil.which("gcc"), reason="needs GCC for x86-64"
    ),
]

SOURCES = Path(__file__).resolve().parents[1] / "fastlinalg" / "_src"
CONVERTER = SOURCES / "array" / "convert_reals.c"  # the one kernel of the array core
STANDARD_HEADERS = ["assert", "fenv", "float", "limits", "math", "string", "time"]
STANDARD_HEADERS += ["stdalign", "stdbool", "stddef", "stdint", "stdlib"]
OTHER_HEADERS = ["emmintrin", "immintrin", "intrin", "omp", "windows"]
INTRINSICS = r"[xepts]mm|popcnt|xsave|fma|f16c|bmi2?|avx2?|avx512(?:f|vpopcntdq|(?:vl)?(?:bw|dq)?)"
AS_MSVC = ["-undef", "-nostdinc", "-D_MSC_VER=1930", "-D_M_X64", "-D_WIN32", "-D_OPENMP=200203"]
DECLARATIONS = """
    #define __forceinline inline
    #define __declspec(what)
    enum { _MM_HINT_NTA, _MM_HINT_T0, _MM_HINT_T1, _MM_HINT_T2 };
    void _MM_TRANSPOSE4_PS(__m128, __m128, __m128, __m128);
    void __cpuidex(int registers[4], int leaf, int subleaf);
    long long _InterlockedExchangeAdd64(volatile long long *counter, long long step);
    void Sleep(unsigned milliseconds);
    int omp_get_thread_num(void), omp_get_num_threads(void), omp_get_max_threads(void);
    int omp_get_num_procs(void), omp_in_parallel(void);
    void omp_set_num_threads(int threads);
"""
CLAUSE = r"nowait|(num_threads\(|if ?\(|private\(|shared\(|schedule\(|reduction\([-+*])[^)]*\)"
OPENMP_2 = rf"omp (atomic|barrier|critical|flush|master|single|(parallel|for)( for| ({CLAUSE}))*)$"
FORBIDDEN = {
    "an extension of GCC": r"\b__(?!(forceinline|declspec|cpuidex|m\d+[di]?|mmask\d+)\b)\w+",
    "an optional part of C11": r"\b(_Complex|_Atomic)\b|\[\s*(static|restrict|const)\b",
    "a long, which has 32 bits": r"(?<!long )\blong\b(?! long)|\b(0x[\da-f]+|\d+)[uU]?[lL]\b",
    "a pragma beyond OpenMP 2.0": rf"^#pragma (?!{OPENMP_2}).*",
    "a parallel loop that declares its counter": r"^#pragma omp.* for\b.*\s+for \(\w+ \w+ =",
}


def gcc(*arguments, source=""):
    command = ["gcc", "-std=c11", "-xc", *map(str, arguments)]
    done = subprocess.run(command, input=source, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def headers(tmp_path_factory):
    """Return a folder of empty headers, and of one that declares all that they would."""
    folder = tmp_path_factory.mktemp("headers")
    for name in STANDARD_HEADERS + OTHER_HEADERS:
        (folder / f"{name}.h").touch()

    intrinsics, listing = "#include <immintrin.h>\n", folder / "prototypes"
    gcc("-O1", "-fsyntax-only", "-aux-info", listing, "-", source=intrinsics)
    prototypes = re.findall(rf"/(?:{INTRINSICS})intrin.h:.*?\*/ \w+ (.*?;)", listing.read_text())
    macros = gcc("-O1", "-E", "-dM", "-", source=intrinsics)
    vectors = [f"__m{bits}{kind}" for bits in (128, 256, 512) for kind in ("", "d", "i")]
    lines = [
        *(f"#include <{name}.h>" for name in STANDARD_HEADERS),
        *(f"typedef struct {{ char bytes[{int(v[3:6]) // 8}]; }} {v};" for v in vectors),
        "typedef struct { char bytes[8]; } __m64;",
        *(f"typedef uint{bits}_t __mmask{bits};" for bits in (8, 16, 32, 64)),
        *(
            re.sub(r"(enum _mm_hint|_MM_\w+_ENUM)", "int", p).replace("_u *", "*")
            for p in prototypes
        ),
        *re.findall(r"#define _(?:CMP|MM)_(?!TRANSPOSE).*", macros),
        DECLARATIONS,
    ]
    (folder / "all.h").write_text("\n".join(lines))
    gcc("-xc-header", folder / "all.h")
    return folder


def check(headers, path, *defines):
    preprocessed = gcc("-E", *AS_MSVC, *defines, "-I", headers, "-I", SOURCES, path)
    code = re.sub(r'^# \d.*|".*?"', "", preprocessed, flags=re.MULTILINE)
    for what, pattern in FORBIDDEN.items():
        found = re.search(pattern, code, re.MULTILINE)
        assert not found, f"{path} has {what}: {found[0]}"
    strict = ["-fsyntax-only", "-pedantic-errors", "-Werror=vla", "-include", headers / "all.h"]
    numbered = re.sub(r'(?m)^# (\d+ ".*").*', r"#line \1", preprocessed.replace("# 0 ", "# 1 "))
    gcc(*strict, "-", source=numbered)


@pytest.mark.parametrize("folder", ["runtime", "array", "drivers"])
def test_what_is_compiled_once(headers, folder):
    paths = sorted(set((SOURCES / folder).rglob("*.c")) - {CONVERTER})
    assert paths
    for path in paths:
        check(headers, path, "-DFL_HAVE_X86_VARIANTS")


@pytest.mark.parametrize("target", ["SSE2", "AVX2", "AVX512"])
@pytest.mark.parametrize(("bits", "parts"), [(32, 1), (64, 2)])
def test_kernels(headers, target, bits, parts):
    paths = sorted((SOURCES / "kernels").rglob("*.c"))
    assert paths
    paths.append(CONVERTER)
    is_built = {"bit_tile.c": target == "AVX512", "narrow_rows.c": bits == 32}
    is_built["unrolled.c"] = is_built["fused.c"] = parts == 1
    paths = [path for path in paths if is_built.get(path.name, True)]
    variant = [f"-DFL_TARGET_{target}", f"-DFL_REAL_BITS={bits}", f"-DFL_PARTS={parts}"]
    for path in paths:
        check(headers, path, "-DFL_HAVE_X86_VARIANTS", "-DFL_VARIANT_SUFFIX=any", *variant)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("v = v + v;", "invalid operands"),
        ("n = (int)v[0];", "subscripted value"),
        ("__m128i w = (__m128i)v;", "non-scalar type"),
        ("int array[n];", "variable length array"),
        ("n = __builtin_ctz(n);", "extension of GCC"),
        ("float _Complex z;", "optional part"),
        ("long offset = n;", "has 32 bits"),
        ("n = (int)M_PI;", "undeclared"),
        ("omp_get_level();", "implicit declaration"),
        ("#include <unistd.h>", "unistd.h"),
        ("#pragma omp simd", "beyond OpenMP 2.0"),
        ("#pragma omp for schedule(static) collapse(2)", "beyond OpenMP 2.0"),
        ("#pragma omp parallel reduction(max : n)", "beyond OpenMP 2.0"),
        ("#pragma omp for\nfor (int i = 0; i < n; i++) {}", "declares its counter"),
    ],
)
def test_the_check_can_fail(headers, tmp_path, body, message):
    path = tmp_path / "sample.c"
    path.write_text(f"void sample(__m128 v, int n)\n{{\n{body}\n}}\n")
    with pytest.raises(AssertionError, match=message):
        check(headers, path)
