"""Faults to plant in the starter kernels. Each is a few edits that a kernel's author could really make."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from opverify.service.cli.init import STARTERS


@dataclass(frozen=True)
class EditedStarter:
    op: str
    name: str
    cause: str | None
    """What a right diagnosis says; None where opverify has no name for it."""
    edits: tuple[str, ...]
    """Old text, new text, old text, ..."""

    def plant(self, folder: Path) -> Path:
        shutil.copytree(STARTERS / self.op, folder)
        for old, new in zip(self.edits[::2], self.edits[1::2], strict=True):
            (file,) = (each for each in folder.iterdir() if old in each.read_text())
            file.write_text(file.read_text().replace(old, new))
        return folder


def _faults(op: str, *rows: tuple[str | None, ...]) -> list[EditedStarter]:
    return [EditedStarter(op, str(name), cause, tuple(map(str, edits))) for name, cause, *edits in rows]


_TRANSFORM = "wrong_coordinate_transformation_mode"
_GUARD = "if i >= p.count { return; }"
_ROW = "id.y * groups.x * 64u + id.x"
_REFLECT = "return min(modulo(position, period), modulo(-position, period));"
_LOOP = "for (var k = local; k < p.length; k += 64u)"
_START = "const MINUS_INFINITY = 0xff800000u;"
_INDEX = "let index = indices[2u * i];"
_INSIDE = "let is_inside = indices[2u * i + 1u] == 0u && index < p.outputs;"
_COPY = "y[i] = x[i];"

FAULTS = [
    *_faults(
        "Resize",
        (
            "half_pixel computed as asymmetric",
            _TRANSFORM,
            "case 0u: { return half_pixel; }",
            "case 0u: { return vec2(j * down, up); }",
        ),
        (
            "asymmetric computed as half_pixel",
            _TRANSFORM,
            "default: { return vec2(j * down, up); }",
            "default: { return half_pixel; }",
        ),
        (
            "pytorch_half_pixel lacks its length-1 case",
            _TRANSFORM,
            "select(vec2(0, 1), half_pixel, p.resized[axis] > 1)",
            "half_pixel",
        ),
        (
            "align_corners forgets both -1",
            _TRANSFORM,
            "vec2(j * (p.lengths[axis] - 1), max(p.resized[axis] - 1, 1))",
            "vec2(j * p.lengths[axis], p.resized[axis])",
        ),
        ("align_corners divides by the length", None, "max(p.resized[axis] - 1, 1)", "p.resized[axis]"),
        (
            "round_prefer_floor rounds ties up",
            "wrong_nearest_mode",
            "return 2 * rest > denominator;",
            "return 2 * rest >= denominator;",
        ),
        (
            "round_prefer_ceil rounds ties down",
            "wrong_nearest_mode",
            "return 2 * rest >= denominator;",
            "return 2 * rest > denominator;",
        ),
        ("nearest always takes the floor", "wrong_nearest_mode", "p.mode == NEAREST && rounds_up(past, c.y)", "false"),
        ("ceil is floor + 1", None, "return rest > 0;", "return true;"),
        (
            "nearest divides by a float32 scale",
            "tie_lost_to_float32",
            "    rest /= p.resized[axis];",
            "    let inexact = (f32(rest % p.resized[axis]) + 0.5) / (f32(p.up[axis]) / f32(p.down[axis])) - 0.5;\n"
            "    rest /= p.resized[axis];",
            "    all_taps *= taps[axis];",
            "    if p.mode == NEAREST && p.transform == 0u {\n"
            "      let rounded = array(ceil(inexact - 0.5), floor(inexact + 0.5), floor(inexact), ceil(inexact));\n"
            "      whole[axis] = i32(rounded[p.rounding]);\n"
            "    }\n"
            "    all_taps *= taps[axis];",
        ),
        ("scales taken from the shapes", "scale_from_shapes", "if scales and scales.size else []", "if false else []"),
        ("cubic_coeff_a fixed at -0.75", "wrong_cubic_coeff_a", "let a = p.a;", "let a = -0.75;"),
        ("cubic_coeff_a fixed at -0.5", "wrong_cubic_coeff_a", "let a = p.a;", "let a = -0.5;"),
        ("cubic_coeff_a loses its sign", "wrong_cubic_coeff_a", "let a = p.a;", "let a = abs(p.a);"),
        ("cubic falls back to linear", "wrong_mode", "if p.mode == LINEAR {", "if p.mode >= LINEAR {"),
        ("antialias ignored", "antialias_ignored", "p.antialias == 1u && ", "false && "),
        ("antialias always on", "wrong_antialias", "p.antialias == 1u && ", "p.mode != NEAREST && "),
        (
            "antialias window one tap short",
            None,
            "i32(ceil(f32(p.mode) / squeeze[axis]))",
            "i32(f32(p.mode) / squeeze[axis])",
        ),
        ("exclude_outside ignored", "exclude_outside_ignored", "p.exclude_outside == 1u && ", "false && "),
        ("exclude_outside always on", "wrong_exclude_outside", "p.exclude_outside == 1u && ", ""),
        (
            "taps beyond an edge read zero",
            "zeros_beyond_edges",
            "    var at = 0;\n",
            "    var at = 0;\n    var outside = false;\n",
            "      at = at * p.lengths[axis] + inside;",
            "      at = at * p.lengths[axis] + inside;\n      outside |= source != inside;",
            "if w != 0.0 { sum",
            "if w != 0.0 && !outside { sum",
        ),
        (
            "the result passes through float16",
            "precision_lost",
            "y[i] = sum / total;",
            "y[i] = unpack2x16float(pack2x16float(vec2(sum / total))).x;",
        ),
        (
            "weights have 8 bits, like a texture's",
            None,
            "f32(past) / f32(c.y);",
            "round(256.0 * f32(past) / f32(c.y)) / 256.0;",
        ),
        ("a gain of 1.0001", "scaled", "y[i] = sum / total;", "y[i] = sum / (total * 0.9999);"),
        (
            "coordinates in float16",
            "float16_coordinates",
            "let c = coordinate(axis, rest % p.resized[axis]);",
            "var c = coordinate(axis, rest % p.resized[axis]);\n"
            "    if c.x / c.y > 1024 {"
            " c = vec2(i32(unpack2x16float(pack2x16float(vec2(f32(c.x) / f32(c.y)))).x), 1); }",
        ),
        (
            "only the last two axes are resized",
            "channels_last_as_first",
            "let c = coordinate(axis, rest % p.resized[axis]);",
            "let j = rest % p.resized[axis];\n    let c = select(coordinate(axis, j), vec2(j, 1), axis < p.rank - 2);",
            "let inside = clamp(source, 0, p.lengths[axis] - 1);",
            "let inside = select(clamp(source, 0, p.lengths[axis] - 1), source, axis < p.rank - 2);",
            "p.antialias == 1u && ",
            "p.antialias == 1u && axis >= p.rank - 2 && ",
        ),
        ("the guard is off by one", "write_past_end", _GUARD, "if i > p.count { return; }"),
        (
            "the last vector is dropped",
            "unwritten_output",
            _GUARD,
            "if (i >= p.count / 4u * 4u && p.count > 4u) || i >= p.count { return; }",
        ),
    ),
    *_faults(
        "Pad",
        (
            "reflect repeats the edge",
            "reflection_repeats_edge",
            _REFLECT,
            "return min(modulo(position, 2 * n), modulo(-1 - position, 2 * n));",
        ),
        (
            "reflect mirrors only once",
            "folded_only_once",
            _REFLECT,
            "return clamp(select(abs(position), 2 * n - 2 - position, position >= n), 0, n - 1);",
        ),
        (
            "wrap wraps only once",
            "folded_only_once",
            "return modulo(position, n);",
            "return clamp(position + n * (i32(position < 0) - i32(position >= n)), 0, n - 1);",
        ),
        ("wrap falls back to edge", "wrong_mode", "return modulo(position, n);", "return clamp(position, 0, n - 1);"),
        (
            "reflect and edge swapped",
            "wrong_mode",
            "['constant', 'reflect', 'edge', 'wrap']",
            "['constant', 'edge', 'reflect', 'wrap']",
        ),
        ("wrap with a signed remainder", None, "return modulo(position, n);", "return abs(position) % n;"),
        ("constant_value ignored", "constant_value_ignored", "y[i] = value[0];", "y[i] = value[0] & 0u;"),
        (
            "constant_value passes through float16",
            "wrong_constant_value",
            "y[i] = value[0];",
            "y[i] = value[0] & 0xffffe000u;",
        ),
        (
            "begins and ends swapped",
            "pads_misread",
            "let begin = p.begins[axis];",
            "let begin = p.ends[axis];",
            "let end = p.ends[axis];",
            "let end = p.begins[axis];",
        ),
        (
            "padded before cropping",
            "padded_before_cropping",
            "fold(rest % padded - max(begin, 0), kept)",
            "fold(rest % padded - begin, p.lengths[axis])",
            "(source - min(begin, 0))",
            "source",
        ),
        ("a negative begin skips nothing", "negative_pads_ignored", "(source - min(begin, 0))", "source"),
        (
            "the border is left unwritten",
            "unwritten_output",
            "y[i] = value[0];",
            "if value[0] != 0u { y[i] = value[0]; }",
        ),
        (
            "the last element counts as border",
            None,
            "position >= 0 && position < n)",
            "position >= 0 && position < max(n - 1, 1))",
        ),
        ("no second dispatch dimension", "unwritten_output", _ROW, "id.x"),
    ),
    *_faults(
        "GlobalMaxPool",
        ("starts from 0", "finite_start_value", _START, "const MINUS_INFINITY = 0u;"),
        ("starts from the lowest finite float", "finite_start_value", _START, "const MINUS_INFINITY = 0xff7fffffu;"),
        ("starts from -65504", "finite_start_value", _START, "const MINUS_INFINITY = 0xc77fe000u;"),
        ("starts from -1e20", "finite_start_value", _START, "const MINUS_INFINITY = 0xe0ad78ecu;"),
        (
            "drops the tail of a vec4 loop",
            "elements_left_out",
            _LOOP,
            "for (var k = local; k < max(p.length / 4u * 4u, min(p.length, 3u)); k += 64u)",
        ),
        (
            "reads one workgroup's worth",
            "elements_left_out",
            _LOOP,
            "for (var k = local; k < min(p.length, 64u); k += 64u)",
        ),
        (
            "skips the first element",
            "elements_left_out",
            _LOOP,
            "for (var k = local + u32(p.length > 1u); k < p.length; k += 64u)",
        ),
        ("reads one element too many", "reads_next_plane", _LOOP, "for (var k = local; k <= p.length; k += 64u)"),
        ("the tree stops one step early", None, "reach > 0u;", "reach > 1u;"),
        ("the tree starts at half the workgroup", None, "var reach = 32u;", "var reach = 16u;"),
        (
            "compares bits as signed integers",
            "bits_compared",
            "order(b) > order(a)",
            "bitcast<i32>(b) > bitcast<i32>(a) || a == MINUS_INFINITY",
            "select(a, b, ",
            "select(a, b, b != MINUS_INFINITY && (",
            "a == MINUS_INFINITY);",
            "a == MINUS_INFINITY));",
        ),
        (
            "compares magnitudes",
            "magnitudes_compared",
            "x[plane * p.length + k]",
            "x[plane * p.length + k] & 0x7fffffffu",
        ),
        (
            "reads channels-last",
            "channels_first_as_last",
            "x[plane * p.length + k]",
            "x[(plane / p.channels * p.length + k) * p.channels + plane % p.channels]",
        ),
        ("a NaN resets the maximum", "nan_erases_maximum", "{ return 0x7fc00000u; }", "{ return b; }"),
        (
            "keeps float16 precision",
            "precision_lost",
            "y[plane] = partial[0];",
            "y[plane] = bitcast<u32>(unpack2x16float(pack2x16float(vec2(bitcast<f32>(partial[0])))).x);",
        ),
        (
            "no guard on the plane",
            "write_past_end",
            "if plane >= p.planes { return; }",
            "",
            "grid(Y.size, 1)",
            "grid(Y.size + Y.size % 2, 1)",
        ),
    ),
    *_faults(
        "MaxUnpool",
        (
            "indices count within a plane",
            "indices_per_plane",
            _INDEX,
            "let index = indices[2u * i] + i / p.pooled_plane * p.plane;",
        ),
        (
            "out of range is clamped",
            "out_of_range_written",
            _INDEX,
            "let index = select(p.outputs - 1u, min(indices[2u * i], p.outputs - 1u), indices[2u * i + 1u] == 0u);",
            _INSIDE,
            "let is_inside = true;",
        ),
        ("the high word is ignored", "index_truncated", _INSIDE, "let is_inside = index < p.outputs;"),
        ("indices kept in 16 bits", "index_truncated", _INDEX, "let index = indices[2u * i] & 0xffffu;"),
        ("indices pass through float32", "index_through_float", _INDEX, "let index = u32(f32(indices[2u * i]));"),
        ("int64 read as int32", None, _INDEX, "let index = indices[i];"),
        ("the background is not written", "unwritten_output", "{ y[i] = 0.0; }", "{ }"),
        (
            "values are merged by max",
            "negative_values_lost",
            "y[i] = x[winner - 1u];",
            "y[i] = max(x[winner - 1u], 0.0);",
        ),
        ("the range check is off by one", "write_past_end", "index < p.outputs;", "index <= p.outputs;"),
        (
            "position 0 counts as no winner",
            None,
            "atomicMax(&winners[index], i + 1u);",
            "atomicMax(&winners[index], select(i + 1u, 0u, i == 0u));",
        ),
    ),
    *_faults(
        "Reshape",
        ("the partial last word is dropped", "unwritten_output", "ceil(data.bytes / 4)", "data.bytes // 4"),
        ("no guard", "write_past_end", "if i >= p.words { return; }", ""),
        ("no second dispatch dimension", "unwritten_output", _ROW, "id.x"),
        ("reads one word ahead", "shifted", _COPY, "y[i] = x[min(i + 1u, p.words - 1u)];"),
        ("words pass through float arithmetic", None, _COPY, "y[i] = bitcast<u32>(max(bitcast<f32>(x[i]), -3e38));"),
        (
            "clears its input",
            "input_changed",
            _COPY,
            _COPY + " x[i] = 0u;",
            "var<storage, read> x",
            "var<storage, read_write> x",
            '"data", "reshaped"',
            '{ buffer = "data", access = "read_write" }, "reshaped"',
        ),
    ),
]
