#!/bin/sh
# A script that knows only ANTs. From the root of a clone: sh sample_data/ants_script.sh OUT_DIR
set -e
mkdir -p "$1"
for sub in sub-01 sub-02; do
    S=sample_data/subjects/$sub
    antsApplyTransforms -d 3 -i $S/T1w.nii.gz -r sample_data/template.nii.gz -o "$1/${sub}_T1w.nii.gz" \
        -t $S/1Warp.nii.gz -t $S/0GenericAffine.mat
    antsApplyTransforms -d 3 -i sample_data/atlas.nii.gz -r $S/T1w.nii.gz -o "$1/${sub}_atlas.nii.gz" \
        -t "[$S/0GenericAffine.mat,1]" -t $S/1InverseWarp.nii.gz -n GenericLabel
done
