"""A chain in the wrong order draws a warning whose list of `-t` gives ITK's image. A right one is quiet."""

import shlex
from itertools import permutations, product
from pathlib import Path

import itk_answers
import pytest
import SimpleITK as sitk
from helpers import assert_close, noise

import warpcli

pytestmark = pytest.mark.filterwarnings("ignore::warpcli.WarpWarning")
AFFINE, WARP, BACK = "0GenericAffine.mat", "1Warp.nii.gz", "1InverseWarp.nii.gz"
HMC, COREG, NORM = (
    f"sub-01_from-{start}_to-{end}_mode-image_xfm.txt"
    for start, end in [("orig", "boldref"), ("boldref", "T1w"), ("T1w", "MNI152NLin6Asym")]
)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, rng):
    """Write a random transform under each name, in a current folder that holds two images."""
    monkeypatch.chdir(tmp_path)
    for name in ("moving.nii", "fixed.nii"):
        itk_answers.write_image(rng, name, noise(rng, (9, 11, 10)), 3)

    def write(*names):
        for path in (Path(name.removesuffix(",invert")) for name in names):
            path.parent.mkdir(exist_ok=True)
            (itk_answers.write_field if ".nii" in path.name else itk_answers.write_affine)(rng, str(path))

    return write


def applied(chain, **options):
    return warpcli.apply("moving.nii", list(chain), reference="fixed.nii", padding="cutoff", **options)


def advice(chain):
    found = [line for line in applied(chain, dry_run=True).warnings if line.endswith(" [order]")]
    assert len(found) <= 1
    return "".join(found).removesuffix(" [order]")


def lists_in(message):
    """Read each list as a shell would."""
    texts = [part[part.index(": -t ") + 2 :] for part in message.split(" ; ") if ": -t " in part]
    return [shlex.split(text)[1::2] for text in texts]


def by_itk(chain):
    def read(text):
        name = text.removesuffix(",invert")
        if ".nii" in name:
            return sitk.DisplacementFieldTransform(sitk.ReadImage(name, sitk.sitkVectorFloat64))
        return sitk.ReadTransform(name) if name == text else sitk.ReadTransform(name).GetInverse()

    return itk_answers.resample("moving.nii", "fixed.nii", [read(text) for text in chain])


RIGHT_CHAINS = [
    [AFFINE, WARP],
    [BACK, f"{AFFINE},invert"],
    [f"coreg/{AFFINE}", f"it's here/{AFFINE}", f"it's here/{WARP}"],
    [f"a_{AFFINE}", f"a_{WARP}", f"b_{BACK}", f"b_{AFFINE},invert"],
    ["reg_0Rigid.mat", "reg_1Affine.mat", "reg_2Warp.nii.gz"],
    ["s010DerivedInitialMovingTranslation.mat", "s011Rigid.mat", "s012Affine.mat", "s013Warp.nii"],
    ["r2InverseWarp.nii.gz", "r1Affine.mat,invert", "r0Rigid.mat,invert"],
    ["oldAffine.txt", "oldWarp.nii.gz"],
    ["sub02Affine.txt", "sub02Warp.nii.gz", "sub01InverseWarp.nii.gz", "sub01Affine.txt,invert"],
    ["TemplateToSubject0Warp.nii.gz", "TemplateToSubject1GenericAffine.mat"],
    [COREG, NORM],
    [HMC, COREG, NORM],
    [COREG, "from-T2w_to-T1w_xfm.txt,invert"],
]


@pytest.mark.parametrize("right", RIGHT_CHAINS, ids=" ".join)
def test_the_advice_on_a_list_in_ants_order_gives_itks_image(files, right):
    files(*right)
    message = advice(right[::-1])
    assert "reverse the whole list" in message
    assert lists_in(message) == [right]
    assert advice(right) == ""
    assert_close(applied(right).data, by_itk(right), atol=1e-3, strays=3)


@pytest.mark.parametrize(
    "right", [["0Rigid.mat", "1Affine.mat", "2Warp.nii.gz"], [HMC, COREG, NORM]], ids=["stages", "bids"]
)
def test_every_other_order_is_mended(files, right):
    files(*right)
    for wrong in list(permutations(right))[1:]:
        assert lists_in(advice(wrong)) == [right]


def test_of_all_ways_to_list_a_pair_only_the_two_right_ones_are_quiet_and_advised(files):
    files(AFFINE, WARP, BACK)
    right = [[AFFINE, WARP], [BACK, f"{AFFINE},invert"]]
    for pair in product([AFFINE, f"{AFFINE},invert"], [WARP, BACK]):
        for chain in (list(pair), list(pair[::-1])):
            lists = lists_in(advice(chain))
            assert bool(lists) == (chain not in right)
            assert all(each in right for each in lists)


def test_the_way_back_in_ants_order_without_invert_is_mended_at_once(files):
    files(AFFINE, BACK, "post.mat")
    assert lists_in(advice(["post.mat", AFFINE, BACK])) == [[BACK, f"{AFFINE},invert", "post.mat"]]


def test_one_pair_out_of_order_leaves_a_right_pair_alone(files):
    right = [f"a{AFFINE}", f"a{WARP}", f"b{AFFINE}", f"b{WARP}"]
    files(*right)
    assert lists_in(advice([*right[:2], right[3], right[2]])) == [right]


def test_beside_other_tools_links_both_readings_are_given(files):
    files(AFFINE, WARP)
    shift = "translate:1,2,3"
    assert lists_in(advice([shift, WARP, AFFINE])) == [[AFFINE, WARP, shift], [shift, AFFINE, WARP]]


def test_a_bids_link_the_wrong_way_gets_its_twin_or_else_invert(files):
    back = "sub-01_from-MNI152NLin6Asym_to-T1w_mode-image_xfm.txt"
    files(COREG, back)
    assert lists_in(advice([COREG, back])) == [[COREG, f"{back},invert"]]
    files(NORM)
    assert lists_in(advice([COREG, back])) == [[COREG, NORM]]


def test_a_missing_bids_link_is_said_without_a_list(files):
    chain = [NORM, "from-MNI152NLin2009cAsym_to-OASIS_xfm.txt"]
    files(*chain)
    assert "missing" in advice(chain)
    assert lists_in(advice(chain)) == []


@pytest.mark.parametrize(
    "chain",
    [
        [AFFINE, WARP, BACK, f"{AFFINE},invert"],
        [BACK, f"{AFFINE},invert", AFFINE, WARP],
        [f"a/{AFFINE}", f"a/{WARP}", f"b/{AFFINE}"],
        [BACK, f"other/{AFFINE}"],
        ["visit2Warp.nii.gz", "visit1InverseWarp.nii.gz"],
        ["run2Affine.mat", "run1Affine.mat,invert"],
        ["from-scanner_to-boldref_xfm.txt", "from-scanner_to-T1w_xfm.txt", NORM],
        [COREG, "from-anat_to-MNI_xfm.txt", "from-MNI152NLin6Asym_to-fsnative_xfm.txt"],
        ["from-orig_to-T1w_xfm.txt", "from-fsnative_to-T1w_xfm.txt,invert"],
        [HMC, "bridge.mat", NORM],
        [COREG, "from-MNI_to-T1w_mode-points_xfm.txt"],
    ],
    ids=" ".join,
)
def test_right_chains_that_look_like_wrong_ones_are_quiet(files, chain):
    files(*chain)
    assert advice(chain) == ""


def test_an_elastix_file_is_not_listed_beside_one_that_includes_it():
    names = [f"TransformParameters.{n}.txt" for n in range(3)]
    for name, initial in zip(names, ["NoInitialTransform", *names], strict=False):
        Path(name).write_text(
            '(Transform "TranslationTransform")\n(TransformParameters 1 0.5 0)\n(Size 9 9 9)\n'
            f'(Origin 0 0 0)\n(Spacing 2 2 2)\n(InitialTransformParametersFileName "{initial}")\n'
        )
    for wrong in (names, names[::-1], [str(Path(names[0]).resolve()), names[2]]):
        assert "twice" in advice(wrong)
        assert lists_in(advice(wrong)) == [names[2:]]
    expected = itk_answers.resample("moving.nii", "fixed.nii", [sitk.TranslationTransform(3, (3, 1.5, 0))])
    assert_close(applied(names[2:]).data, expected, atol=1e-3)
    assert advice([f"{names[0]},invert", names[1]]) == ""


@pytest.mark.parametrize(
    "words",
    [
        "apply moving.nii out.nii",
        "convert out.nii --to itk",
        "jacobian out.nii",
        "points marks.csv out.csv",
        "sample moving.nii marks.csv out.csv",
        "splat moving.nii out.nii",
    ],
)
def test_every_command_with_a_chain_knows_ants_own_order(files, refused, words):
    files(AFFINE, WARP)
    Path("marks.csv").write_text("x,y,z\n0,0,0\n")
    refused(f"{words} -t {WARP} -t {AFFINE} --strict", f"reverse the whole list: -t {AFFINE} -t {WARP}")
