import numpy as np
import pytest
import soundfile

from hil.errors import UsageError
from tests.inputs.graphs import arrays, taking

SECOND = taking(("sound", "float32", (1, 16000)))


def tone(rate, seconds=1.0, hertz=440):
    return 0.5 * np.sin(2 * np.pi * hertz * np.arange(round(rate * seconds)) / rate)


@pytest.fixture
def load(tmp_path):
    def load(sound, rate, model=SECOND, subtype="PCM_16", kind="WAV", name="a.wav", **config):
        soundfile.write(tmp_path / name, sound, rate, subtype, format=kind)
        return arrays(model, files=tmp_path / name, **config)[0]

    return load


@pytest.mark.parametrize("rate", [8000, 16000, 44100])
@pytest.mark.parametrize(("subtype", "kind"), [("PCM_16", "WAV"), ("PCM_24", "WAVEX"), ("FLOAT", "WAV")])
def test_any_rate_and_depth_gives_the_same_waveform(load, rate, subtype, kind):
    stereo = np.stack([1.5 * tone(rate), 0.5 * tone(rate)], axis=1)
    (got,) = load(stereo, rate, subtype=subtype, kind=kind, name="A.WAV")
    assert np.abs(got[0] - tone(16000))[200:-200].max() < 1e-3


def test_tones_too_high_for_the_model_do_not_fold_down(load):
    (got,) = load(tone(48000, hertz=15000), 48000)
    assert np.abs(got[0, 200:-200]).max() < 1e-3


def test_a_long_sound_fills_several_samples_and_a_short_one_is_padded(load):
    sound = tone(16000, 2.5, hertz=3.3)
    assert np.allclose(np.concatenate(load(sound, 16000), axis=1)[0], sound[:32000], atol=1e-4)
    (short,) = load(sound[:100], 16000)
    assert np.allclose(short[0], np.pad(sound[:100], (0, 15900)), atol=1e-4)


def test_a_free_length_takes_the_whole_sound_at_the_given_rate(load):
    model = taking(("sound", "float32", (1,), {"shape_signature": (-1,)}))
    assert [each.shape for each in load(tone(16000, 2), 16000, model, sample_rate=8000)] == [(16000,)]


@pytest.mark.parametrize(
    ("dtype", "details", "half"),
    [("int16", {}, 16384), ("uint8", {}, 192), ("int8", {"scale": 0.01, "zero_point": 3}, 53)],
)
def test_integer_inputs(load, dtype, details, half):
    (got,) = load(np.full(100, 0.5), 16000, taking(("sound", dtype, (1, 100, 1), details)))
    assert (got == half).all()


@pytest.mark.parametrize(("shape", "left"), [((1, 100, 2), np.s_[0, :, 0]), ((1, 2, 100), np.s_[0, 0])])
def test_a_stereo_model_keeps_the_channels_apart(load, shape, left):
    (got,) = load(np.tile([0.5, -0.25], (100, 1)), 16000, taking(("sound", "float32", shape)))
    assert (got[left] == 0.5).all()


def test_what_cannot_be_a_waveform_is_refused(load, tmp_path):
    with pytest.raises(UsageError, match="MFCC"):
        load(tone(16000), 16000, taking(("features", "float32", (1, 49, 10, 1))))
    with pytest.raises(UsageError, match="holds no sound"):
        load(np.zeros(0), 16000)
    with pytest.raises(UsageError, match="over 1000 times"):
        load(tone(16000, 5), 16000, taking(("sound", "float32", (1, 64))))
    (tmp_path / "a.wav").write_text("RIFF and nothing else")
    with pytest.raises(UsageError, match="not a sound"):
        arrays(SECOND, files=tmp_path / "a.wav")
