import os

# The frameworks read these when they are imported, here and in the programs that the tests start.
os.environ.update(DO_NOT_TRACK="1", HF_HUB_DISABLE_TELEMETRY="1", HF_HUB_OFFLINE="1", NO_GCE_CHECK="true")
