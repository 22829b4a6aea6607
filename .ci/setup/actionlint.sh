# actionlint, which checks the GitHub workflow.
if [ ! -x "$VIBE_TEST_TOOLS/actionlint/bin/actionlint" ]; then
  micromamba create -y -q -p "$VIBE_TEST_TOOLS/actionlint" -c conda-forge actionlint
fi
