# shellcheck shell=bash
# What a test can ask for with `#[needs(...)]`; see tests/needs.

# Prints each need that this lab does not meet.
unmet_needs() {
  local program minor
  is_full || echo containers
  [[ $(recall guests) ]] || echo guests
  alive neighbours || echo neighbours
  compgen -G "$CHECKOUT/../shared/data/kubevirt/*.crd.json" >/dev/null || echo kubevirt_schemas
  for program in ansible chromium faketime rsync; do command -v $program >/dev/null || echo $program; done
  for minor in {31..34}; do is_at_least "$minor" || echo "kubernetes_1_$minor"; done
}
