from types import SimpleNamespace

import pyopencl as cl
import pytest

from ckrepo_modules.backends.opencl.devices import _type
from ckrepo_modules.device import selection
from ckrepo_modules.device.description import new_device

TYPE = cl.device_type


@pytest.mark.parametrize(
    ("bits", "name"),
    [
        (TYPE.GPU | TYPE.DEFAULT, "gpu"),
        (TYPE.CPU | TYPE.GPU | TYPE.ACCELERATOR, "cpu"),  # as Oclgrind says
        (TYPE.ACCELERATOR, "accelerator"),
        (TYPE.CUSTOM, "accelerator"),
    ],
)
def test_a_device_has_the_type_that_its_driver_gives(bits, name):
    assert _type(SimpleNamespace(type=bits)) == name


def test_an_accelerator_is_chosen_only_by_name_or_for_want_of_another(monkeypatch):
    devices = [new_device(index, name, name="x", type=name) for index, name in enumerate(("accelerator", "cpu"))]
    for device in devices:
        device.backends["opencl"] = device.index
    monkeypatch.setattr(selection, "find_devices", lambda backends: devices)
    monkeypatch.setattr(selection, "find_fault", lambda device: None)
    assert selection.choose_devices([], ["opencl"])[0].type == "cpu"
    assert selection.choose_devices(["accelerator"], ["opencl"])[0].type == "accelerator"
    with pytest.raises(selection.CkError, match="no device 'gpu'"):
        selection.choose_devices(["gpu"], ["opencl"])
