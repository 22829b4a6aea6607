# Mistral's original `vibe`, which the interop suite runs beside ours, and bubblewrap to keep it off the network.
need_debian bwrap bubblewrap
original_vibe="${VIBE_TEST_TOOLS:?}/mistral-vibe"
if [ ! -x "$original_vibe/bin/vibe" ]; then
  rm -rf "$original_vibe"
  micromamba create -q -y -p "$original_vibe" -c conda-forge python=3.12 pip
  "$original_vibe/bin/python" -m pip install -q --root-user-action=ignore mistral-vibe==3.0.2
fi
