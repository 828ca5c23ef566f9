"""How much a search can trust a quick timing, by the kind of device."""

from typing import NamedTuple


class TimingProfile(NamedTuple):
    quick_samples: int
    cutoff: float  # times the best; a first launch that is slower gets no more samples
    reach: float  # of the best cost; a quick trial further behind is no bad luck, and misses the final
    final_seconds: float
    paired: bool  # the final takes turns sample by sample
    builds_overlap: bool  # building goes on while the device measures


GPU = TimingProfile(quick_samples=3, cutoff=1.1, reach=0.25, final_seconds=0.3, paired=False, builds_overlap=True)
CPU = TimingProfile(quick_samples=5, cutoff=2.0, reach=0.6, final_seconds=1.5, paired=True, builds_overlap=False)
