"""Qualcomm's QNN delegate is a plugin whose DSP side, the skel, has to be found."""

import os

from hil.runtime.delegates.base import Options


def logging_errors(options: Options) -> Options:
    """QNN logs nothing unless it is asked to, not even why it failed."""
    return {"log_level": "1", **options}


def show_skels(options: Options) -> None:
    """Before the delegate is loaded. FastRPC reads either variable, and splits them at semicolons."""
    if skels := options.get("skel_library_dir"):
        for variable in ("ADSP_LIBRARY_PATH", "DSP_LIBRARY_PATH"):
            others = [folder for folder in os.environ.get(variable, "").split(";") if folder not in ("", skels)]
            if others or variable == "ADSP_LIBRARY_PATH":
                os.environ[variable] = ";".join([skels, *others])
