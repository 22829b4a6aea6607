# Chromium and Firefox for the page, and the Python Vibe SDK for the other end of the task protocol.
need_debian chromium chromium
need_debian firefox-esr firefox-esr
python_sdk="${VIBE_TEST_TOOLS:?}/mistralai-vibe-sdk"
if [ ! -x "$python_sdk/bin/uvicorn" ]; then
  rm -rf "$python_sdk"
  micromamba create -q -y -p "$python_sdk" -c conda-forge python=3.12 pip
  "$python_sdk/bin/python" -m pip install -q --root-user-action=ignore mistralai-vibe-sdk==0.14.4 uvicorn==0.58.0
fi
