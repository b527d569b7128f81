"""WGSL is read by its grammar: comments, scopes, templates and constant expressions."""

from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opverify.gpu.runtime.wgsl.for_naga import for_naga
from opverify.gpu.runtime.wgsl.module import Module
from opverify.gpu.runtime.wgsl.sizes import Sizes, has_array_in_struct
from opverify.gpu.runtime.wgsl.subgroups import subgroup_features
from opverify.gpu.runtime.wgsl.tokens import Tokens, Unreadable, lines_of


def texts(source):
    return [token.text for token in Tokens(source).all]


@pytest.mark.parametrize(
    "comment", ["/* a /* b */ c */", "/*/ */", "/* // */", "// /* \n", "// a\r", "// a\u2028", "/* ( */", "\u200e"]
)
def test_comments_and_blanks_are_no_tokens(comment):
    assert texts(f"x{comment}y") == ["x", "y"]


def test_templates_are_told_from_comparisons_and_shifts():
    tokens = Tokens("f(array<vec2<u32>, (8 >> 1) << 1>(), a < b || c > d, größe >= 0x1p-2f, 1e+3)")
    assert [tokens.text(each) for each in tokens.items(1)] == [
        "array < vec2 < u32 > , ( 8 >> 1 ) << 1 > ( )",
        "a < b || c > d",
        "größe >= 0x1p-2f",
        "1e+3",
    ]
    assert texts("var a: vec2<u32>= b >> 1;")[6:] == [">", "=", "b", ">>", "1", ";"]


@pytest.mark.parametrize(
    ("declarations", "size", "expected"),
    [
        ("", "2 + 3 * 4, 0x10u, 7 % 4,", [14, 16, 3]),
        ("const A = B >> 1u; const B: u32 = 256;", "A, (A + 31) & ~31u", [128, 128]),
        ("@id(0) override N: u32 = max(8u, 4u);", "select(1u, N, N > 4u)", [8]),
        ("const S = vec3<u32>(4, 2, 1) * 2;", "S.x, S[1], S.zy.x", [8, 4, 2]),
        ("struct T { a: u32, b: u32 } const C = T(3, 5);", "C.b", [5]),
        ("const W: f32 = 7; alias Count = u32;", "Count(ceil(W / 2)), -7 / -2", [4, 3]),
        ("const N = 8; fn f() { const N = 1024; }", "N", [8]),
        ("const N = N;", "N", []),
        ("const A = 1 << 60; const B = A * A * A;", "B", []),
    ],
)
def test_workgroup_sizes(declarations, size, expected):
    module = Module(f"{declarations} @workgroup_size({size}) @diagnostic(off, a.b) @compute fn main() {{}}")
    assert Sizes(module).workgroup_size("main") == expected


@pytest.mark.parametrize(
    ("declared", "body", "expected"),
    [
        ("array<array<S, 1 << 2>, 3u>", "_ = v;", 3 * 4 * 32),
        ("array<vec3<Half>, 4>", "_ = v;", 32),
        ("array<mat3x2h, 4>", "_ = v;", 48),
        ("Padded", "_ = v;", 192),
        ("array<atomic<u32>, 5>", "uses_v();", 32),
        ("S", "", 0),
        ("S", "let v = 1; _ = v;", 0),
        ("S", "let v = v;", 32),
        ("S", "{ var v = 1; } _ = v;", 32),
        ("S", "for (var v = 0; v < 2; v++) { _ = v; }", 0),
        ("S", "for (var v = 0; v < 2; v++) { } _ = v;", 32),
        ("S", "takes_v(S().v);", 0),
    ],
)
def test_workgroup_memory_is_what_the_entry_point_uses(declared, body, expected):
    module = Module(f"""
        alias Half = f16;
        struct S {{ v: f32, b: vec3<f32> }}
        struct Padded {{ @size(100) a: f32, @align(64) b: f32, }};
        var<workgroup> v: {declared};
        fn uses_v() {{ _ = &v; }}
        fn takes_v(v: f32) {{ _ = v; }}
        @compute @workgroup_size(1) fn other() {{ uses_v(); }}
        @compute @workgroup_size(1) fn main() {{ {body} }}""")
    assert Sizes(module).workgroup_bytes("main") == expected


def test_a_shader_may_declare_the_name_of_a_built_in():
    assert subgroup_features(Module("fn f() { _ = subgroupAdd(1); }")) == ["subgroupAdd"]
    assert subgroup_features(Module("fn subgroupAdd(a: i32) {} fn f() { subgroupAdd(1); }")) == []


def test_an_array_of_run_time_length_is_found_behind_an_alias():
    assert has_array_in_struct(Module("alias Rest = array<vec2<u32>>; struct S { count: u32, rest: Rest }"))
    assert not has_array_in_struct(Module("struct S { rest: array<u32, 2> }"))


SHADER = """enable f16, /* both
*/ subgroups; struct In { @builtin(subgroup_id) id: u32 } alias T = array<atomic<u32>, 2>;
var<workgroup> t: T; const N = vec2(2, 1);
@compute @workgroup_size(N.x, 2) fn main(given: In) { for (var i: u32; i < 2; i++) {
atomicAdd(&t[i], subgroupShuffle(i, 1)); } } // last"""


def test_lines_keep_their_numbers_for_naga():
    assert lines_of(for_naga(SHADER))[len(lines_of(SHADER)) - 1].endswith("// last")


@settings(max_examples=300)
@given(st.lists(st.tuples(st.integers(0, 999), st.sampled_from(["", *sorted(set(texts(SHADER)))])), max_size=3))
def test_broken_shaders_raise_nothing_unexpected(changes):
    words = texts(SHADER)
    for position, word in changes:
        words[position % len(words)] = word
    source = " ".join(words)
    assert for_naga(source)
    with suppress(Unreadable):
        module = Module(source)
        assert Sizes(module).workgroup_bytes("main") % 16 == 0
        assert len(Sizes(module).workgroup_size("main")) <= 4
        subgroup_features(module)
