"""`velocity` and `resize`, judged by SciPy's scaling and squaring, torch's `interpolate` and exact flows."""

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from helpers import (
    assert_close,
    assert_same,
    indices,
    move,
    nifti,
    noise,
    random_volume,
    saved,
    scipy_at,
    smooth_field,
    volume_at,
    world_points,
)
from scipy.linalg import expm
from torch.autograd import gradcheck, gradgradcheck

import warpcli
from warpcli import InputError, Transform


def read_field(field, positions):
    return np.stack([scipy_at(part, positions, mode="nearest") for part in np.moveaxis(field, -1, 0)], -1)


def integrated(velocity, steps=7):
    """Components are in the order of the array's axes."""
    moves = velocity.astype(float) / 2**steps
    for _ in range(steps):
        moves = moves + read_field(moves, indices(moves.shape[:-1]) + moves)
    return moves


def enlarged(flow, shape):
    mode = "bilinear" if len(shape) == 2 else "trilinear"
    planes = torch.nn.functional.interpolate(
        torch.tensor(flow).double().movedim(-1, 0)[None], shape, mode=mode
    )
    return planes[0].movedim(0, -1).numpy() * np.divide(shape, flow.shape[:-1])


def flow_link(flow, **options):
    return Transform("pixel", flow, order="zyx", **options)


@pytest.mark.parametrize("shape", [(14, 17), (7, 9, 8)])
@pytest.mark.parametrize(("steps", "invert"), [(None, False), (3, True), (0, False)])
def test_a_velocity_is_scaled_and_squared_and_inverted_by_its_sign(engine, rng, shape, steps, invert):
    image, velocity = noise(rng, shape), smooth_field(rng, shape, 3)
    link = flow_link(velocity, velocity=True, steps=steps, invert=invert)
    moves = integrated(-velocity if invert else velocity, 7 if steps is None else steps)
    result = warpcli.apply(image, link, ndim=len(shape), **engine)
    assert_close(result.data, scipy_at(image, indices(shape) + moves))


@pytest.mark.parametrize("tool", ["itk", "fsl", "afni", "world", "pixel", "x5", "freesurfer"])
def test_any_tools_field_of_displacements_may_be_a_velocity(rng, tmp_path, tool):
    volume = random_volume(rng)
    # So that every tool's displacement is the same as the world's.
    volume = nifti(volume.get_fdata(), np.diag([-2.0, 1.5, 2.5, 1]))
    velocity, linear = smooth_field(rng, volume.shape, 1), volume.affine[:3, :3]
    path = tmp_path / ("v.x5" if tool == "x5" else "v.nii.gz")
    plain = Transform("pixel", velocity)
    warpcli.convert(path, plain, to=tool, source=volume, target=volume)
    result = warpcli.apply(volume, Transform(tool, path, velocity=True, outside="edge"))
    points = world_points(volume.shape, volume.affine) + integrated(velocity) @ linear.T
    assert_close(result.data, volume_at(volume, points))


def test_a_linear_velocity_moves_points_by_its_exponential(rng, tmp_path):
    grid, generator = random_volume(rng, (21, 21, 21)), rng.uniform(-0.3, 0.3, (3, 3))
    in_lps = world_points(grid.shape, grid.affine) @ generator.T * (-1, -1, 1)
    field = sitk.GetImageFromArray(in_lps.transpose(2, 1, 0, 3), isVector=True)
    field.CopyInformation(sitk.ReadImage(saved(grid, tmp_path / "grid.nii")))
    sitk.WriteImage(field, tmp_path / "v.nii")
    points = rng.uniform(-4, 4, (30, 3))
    moved = warpcli.points(points, f"{tmp_path}/v.nii,velocity,steps=14")
    assert_close(moved.data, points @ expm(-generator).T, 1e-3)


@pytest.mark.parametrize(
    ("shape", "small"), [((15, 22), (7, 8)), ((8, 10, 9), (4, 5, 3)), ((9, 8), (20, 13))]
)
@pytest.mark.parametrize("velocity", [False, True])
def test_a_flow_is_resized_as_by_torch_and_after_its_integration(engine, rng, shape, small, velocity):
    image, flow = noise(rng, shape), smooth_field(rng, small, 1)
    moves = enlarged(integrated(flow) if velocity else flow, shape)
    result = warpcli.apply(image, flow_link(flow, resize=True, velocity=velocity), ndim=len(shape), **engine)
    assert_close(result.data, scipy_at(image, indices(shape) + moves))


def test_a_resized_flow_is_linear_between_its_targets_samples(rng):
    image, flow = noise(rng, (16, 20)), noise(rng, (8, 5, 2))
    result = warpcli.apply(image, [flow_link(flow, resize=True), "translate:0.4,0.3"])
    between = indices(image.shape) - (0.3, 0.4)
    assert_close(result.data, scipy_at(image, between + read_field(enlarged(flow, image.shape), between)))


@pytest.mark.parametrize("named_by", ["target", "reference"])
def test_a_flow_is_resized_to_the_target_that_is_named(rng, named_by):
    image, flow, target = noise(rng, (16, 20)), smooth_field(rng, (7, 9), 1), np.zeros((15, 18))
    link = flow_link(flow, resize=True, target=target if named_by == "target" else None)
    result = warpcli.apply(image, link, reference=target if named_by == "reference" else None)
    assert_close(result.data, scipy_at(image, indices(target.shape) + enlarged(flow, target.shape)))


def test_a_resized_flow_is_inverted_numerically_and_a_resized_velocity_by_its_sign(engine, rng):
    image, flow = noise(rng, (20, 24)), smooth_field(rng, (10, 8), 0.5)
    ramps = indices(image.shape)
    link = flow_link(flow, resize=True, invert=True)
    read = warpcli.apply(ramps, link, ndim=2, padding="border", **engine).data
    assert_close((read + read_field(enlarged(flow, image.shape), read))[3:-3, 3:-3], ramps[3:-3, 3:-3], 2e-3)
    result = warpcli.apply(image, flow_link(flow, resize=True, velocity=True, invert=True), **engine)
    assert_close(result.data, scipy_at(image, ramps + enlarged(integrated(-flow), image.shape)))


def test_each_frame_has_its_own_velocity_and_each_slice_a_2d_one(rng):
    stack, flows = noise(rng, (3, 12, 14)), np.stack([smooth_field(rng, (6, 7)) for _ in range(3)])
    positions = [indices((12, 14)) + enlarged(integrated(flow), (12, 14)) for flow in flows]
    expected = np.stack([scipy_at(*pair) for pair in zip(stack, positions, strict=True)])
    options = {"velocity": True, "resize": True}
    frames = warpcli.apply(stack[..., None], flow_link(flows, **options), ndim=2)
    assert_close(frames.data[..., 0], expected)
    assert_close(warpcli.apply(stack, flow_link(flows, per="slice", **options)).data, expected)


def test_one_2d_velocity_serves_every_plane_of_a_stack(engine, rng):
    stack, velocity = noise(rng, (3, 12, 14)), smooth_field(rng, (12, 14))
    volume = nifti(stack.T, np.diag([2.0, 2, 3, 1]))
    result = warpcli.apply(
        volume, Transform("pixel", velocity.transpose(1, 0, 2), order="zyx", velocity=True), ndim=2, **engine
    )
    positions = indices((12, 14)) + integrated(velocity)
    assert_close(result.data.T, np.stack([scipy_at(plane, positions) for plane in stack]))


def test_convert_writes_the_integrated_and_resized_flow(rng, tmp_path):
    image, flow = noise(rng, (12, 14)), smooth_field(rng, (6, 7))
    link = flow_link(flow, velocity=True, resize=True)
    warpcli.convert(tmp_path / "flow.npy", link, to="pixel", source=image)
    written = np.load(tmp_path / "flow.npy").reshape(12, 14, 2)
    assert_close(written[..., ::-1], enlarged(integrated(flow), image.shape))


@pytest.mark.slow
@pytest.mark.parametrize(("small", "options"), [((40, 44, 36), ""), ((30, 34, 36), ",resize")])
def test_a_small_budget_changes_no_value(engine, rng, tmp_path, small, options):
    volume = saved(random_volume(rng, (40, 44, 36)), tmp_path / "in.nii")
    np.save(tmp_path / "v.npy", smooth_field(rng, small))
    link = f"pixel:{tmp_path}/v.npy,velocity,steps=2{options}"
    streamed = warpcli.apply(volume, link, memory="1M", **engine)
    assert_close(streamed.data, warpcli.apply(volume, link, **engine).data, 1e-6)


def test_a_blank_vector_blanks_only_the_positions_that_meet_it(engine, rng):
    velocity = smooth_field(rng, (20, 20), 0.5)
    velocity[10, 10] = np.nan
    result = warpcli.apply(np.ones((20, 20)), flow_link(velocity, velocity=True, steps=2), fill=7, **engine)
    assert result.data[10, 10] == 7
    assert_close(result.data[2:6, 2:-2], np.ones((4, 16)))


def test_the_sample_velocity_twists_the_head_by_its_formula(sample_data):
    folder = sample_data / "subjects" / "sub-01"
    head = nib.load(folder / "T1w.nii.gz")
    centre = (np.array(head.shape) - 1) / 2
    points = centre + np.array([[8.0, 0, 0], [0, -14, 4], [5, 5, -10]])
    link = f"pixel:{folder}/velocity.nii.gz,velocity,resize"
    moved = warpcli.points(move(head.affine, points), link, source=head, strict=True).data
    before, after = points - centre, move(np.linalg.inv(head.affine), moved) - centre
    turn = np.exp(-0.6j * (1 - (before**2).sum(1) / 30**2) ** 2)
    assert_close(after[:, 0] + 1j * after[:, 1], (before[:, 0] + 1j * before[:, 1]) * turn, 0.15)


def test_info_measures_the_integrated_field(rng, tmp_path):
    velocity = smooth_field(rng, (12, 14), 4)
    np.save(tmp_path / "v.npy", velocity)
    text = warpcli.info(f"pixel:{tmp_path}/v.npy,order=zyx,velocity,steps=5").text
    assert "velocity in 5 steps" in text
    assert f"largest displacement: {np.linalg.norm(integrated(velocity, 5), axis=-1).max():.7g}"[:26] in text


@pytest.mark.slow
def test_a_resumed_pipeline_notices_other_steps(rng, tmp_path):
    image, velocity = noise(rng, (12, 14)), smooth_field(rng, (6, 7), 3)
    np.save(tmp_path / "in.npy", image)
    np.save(tmp_path / "v.npy", velocity)
    for steps in (1, 4):
        link = f"{{format: pixel, file: v.npy, order: zyx, velocity: true, steps: {steps}, resize: true}}"
        (tmp_path / "p.yaml").write_text(
            f"steps: {{a: {{input: in.npy, output: o.npy, transform: [{link}]}}}}"
        )
        warpcli.run(tmp_path / "p.yaml", resume=True, jobs=1)
        moves = enlarged(integrated(velocity, steps), image.shape)
        assert_close(np.load(tmp_path / "o.npy"), scipy_at(image, indices(image.shape) + moves))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("rotate:3,velocity", "'velocity' means nothing"),
        ("pixel:v.npy,absolute,velocity", "'velocity' means nothing"),
        ("grid:v.npy,velocity", "is for displacements"),
        ("pixel:v.npy,steps=3", "goes with the option velocity"),
        *((f"pixel:v.npy,velocity,steps={n}", "from 0 to 20") for n in ("-1", "2.5", "128", "many", "")),
        *(
            (f"{link},resize", "resize is for a pixel field")
            for link in ("world:v.npy", "pixel:v.npy,absolute", "pixel:1,0,0;0,1,0")
        ),
        ("pixel:half.npy", "add ,resize"),
    ],
)
def test_what_the_options_do_not_fit_is_refused(refused, text, words):
    for name, shape in (("in", (12, 14)), ("v", (12, 14, 2)), ("half", (6, 7, 2))):
        np.save(name, np.zeros(shape, np.float32))
    refused(f"apply in.npy out.npy -t {text}", words)


def test_a_resized_flow_whose_header_has_other_axes_draws_a_warning(rng, tmp_path):
    volume, flow = random_volume(rng), smooth_field(rng, (5, 6, 5), 0.5)
    expected = warpcli.apply(volume, Transform("pixel", flow, resize=True)).data
    for affine in (np.eye(4), volume.affine, volume.affine * (2, 2, 2, 1)):
        link = Transform("pixel", nifti(flow, affine), resize=True)
        assert_same(warpcli.apply(volume, link, strict=True).data, expected)
    with pytest.raises(InputError, match="another way"):
        flipped = nifti(flow, volume.affine * (-2, 2, 2, 1))
        warpcli.apply(volume, Transform("pixel", flipped, resize=True), strict=True)


TENSOR_OPTIONS = [
    {"velocity": True, "steps": 2},
    {"velocity": True, "steps": 2, "resize": True, "invert": True},
    {"resize": True},
]


def tensors(rng, shape, options):
    small = tuple(n // 2 + 1 for n in shape) if options.get("resize") else shape
    flows = np.stack([np.moveaxis(smooth_field(rng, small, 0.4), -1, 0) for _ in range(2)])
    return torch.tensor(rng.random((2, 1, *shape))), torch.tensor(flows).double().requires_grad_()


@pytest.mark.parametrize("shape", [(8, 9), (5, 6, 7)])
@pytest.mark.parametrize("options", [*TENSOR_OPTIONS, {"resize": True, "invert": True}])
def test_under_autograd_the_values_are_the_same(rng, shape, options):
    images, flows = tensors(rng, shape, options)
    chain = [Transform("pixel", flows, components="first", **options), "rotate:10"]
    with torch.no_grad():
        expected = warpcli.nn.warp(images, chain)
    result = warpcli.nn.warp(images, chain)
    assert result.requires_grad
    assert_close(result.detach().numpy(), expected.numpy(), 5e-4)


@pytest.mark.parametrize("shape", [(5, 6), (3, 4, 5)])
@pytest.mark.parametrize("options", TENSOR_OPTIONS)
def test_both_derivatives_reach_the_flow(rng, shape, options):
    images, flows = tensors(rng, shape, options)

    def warped(flow):
        return warpcli.nn.warp(
            images, Transform("pixel", flow, components="first", **options), interp="bspline"
        )

    assert gradcheck(warped, flows, fast_mode=True)
    assert gradgradcheck(warped, flows, fast_mode=True)


def test_a_velocity_of_zero_has_the_gradient_of_a_displacement(rng):
    image, gradients = torch.tensor(rng.random((1, 1, 8, 9))).float(), []
    for velocity in (False, True):
        flow = torch.zeros(1, 8, 9, 2, requires_grad=True)
        warpcli.nn.warp(image, Transform("pixel", flow, velocity=velocity), interp="bspline").sum().backward()
        gradients.append(flow.grad.numpy())
    assert np.abs(gradients[0]).max() > 0.1
    assert_close(*gradients)
