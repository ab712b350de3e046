"""The `checks:` section of the matrix."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Self, TypeVar

from pydantic import BeforeValidator, Field, create_model, model_validator

from tfmatrix.check_specs import CHECK_NAMES
from tfmatrix.matrix.fields import Command, Dotted, FolderOrUrl, InFolder, KeyProblem, LocalPath, Name, Section, Text

Seconds = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class CheckOptions(Section):
    enabled: bool = True
    timeout: Seconds = 300
    """Seconds that the driver may take over the whole check."""


class ToolOptions(CheckOptions):
    timeout: Seconds = 1800
    """Seconds that any one download or program of the check may take."""


class FetchOptions(ToolOptions):
    stall: Seconds = 60
    """Seconds without a byte after which a transfer is resumed."""
    attempts: int = Field(4, ge=1)
    """Transfers in a row that may end without progress."""


class MnistOptions(CheckOptions):
    data: FolderOrUrl | None = None
    """A folder or base URL holding MNIST's four IDX files. Default: a pinned sample of 5,000 digits."""
    steps: int = Field(240, ge=10)


class ConvOptions(CheckOptions):
    warmup: int = Field(3, ge=1)
    repeat: int = Field(20, ge=3, le=100_000)


class XlaOptions(CheckOptions):
    on_cpu: bool = False
    """Also plan the check for CPU cells."""


class Tolerances(Section):
    rtol: float | None = Field(None, ge=0, lt=1)
    """Each element may differ by atol + rtol * |expected|. Default: by the device and the output's type."""
    atol: float | None = Field(None, ge=0, allow_inf_nan=False)
    """Default: rtol times the output's typical magnitude."""


class CustomOpOptions(Tolerances, ToolOptions):
    sources: list[LocalPath] = []
    """Your op's sources. Those ending in .cu or .cu.cc go to nvcc. Default: tfmatrix's sample op."""
    binary: LocalPath | None = None
    """An op library that is already built, or a wheel that ships one. It may be a glob."""
    built_against: Text | None = None
    """Build against this libtensorflow of the matrix, not the cell's."""
    nvcc: Dotted | None = None
    """Compile with conda-forge's nvcc of this CUDA release. Default: the stack's own, or one that fits it."""
    cuda_home: LocalPath | None = None
    """Compile with the CUDA toolkit in this folder."""
    flags: list[Text] = []
    """More compiler flags."""
    op: str | None = None
    """The op to run."""
    attrs: dict[str, bool | Text | list[Text]] = {}
    inputs: list[LocalPath] = []
    """One .npy file per input."""
    outputs: list[LocalPath] = []
    """One .npy file per output, holding the expected values."""

    @property
    def is_sample(self) -> bool:
        """Whether the op is tfmatrix's own."""
        return not (self.sources or self.binary)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.binary and (self.sources or self.built_against or self.flags):
            raise ValueError("`binary` is already built: remove `sources`, `built_against` and `flags`.")
        if sum(map(bool, (self.binary, self.nvcc, self.cuda_home))) > 1:
            raise ValueError("give only one of `binary`, `nvcc` and `cuda_home`.")
        if bool(self.op) != bool(self.outputs):
            raise ValueError("give `op` and `outputs` together: an op passes only against expected values.")
        return self


class SymbolsOptions(ToolOptions):
    baseline: list[Text] = []
    """More functions that the binding imports and is known to do without."""


class AbiOptions(ToolOptions):
    baseline: list[Text] = []
    """More functions, enums and structs that are known to differ from the headers. They warn."""
    headers: LocalPath | None = None
    """The folder that holds tensorflow/c/c_api.h. Default: the library's own, or those of its release's wheel."""


class ConcurrencyOptions(CheckOptions):
    timeout: Seconds = 120
    """Seconds that the driver may take. One that runs its threads in turn never finishes."""


class SavedModelOptions(CheckOptions):
    producers: list[Text] | None = None
    """The wheels of the matrix that save the model. Default: each that has a CPU cell."""


class UserModel(Tolerances):
    path: LocalPath
    """The folder that holds saved_model.pb."""
    inputs: LocalPath
    """An .npz file with an array for each input of the signature."""
    outputs: LocalPath
    """An .npz file with the expected value of each output to check."""
    op_libraries: list[LocalPath] = []
    """The op libraries, or the wheels that ship them, to load before the model. Each may be a glob."""
    signature: Text = "serving_default"
    tags: list[Text] = Field(["serve"], min_length=1)
    tolerance: float | None = Field(None, ge=0, lt=1)
    """In place of `rtol` and `atol`: the difference allowed, as a share of the largest value that is no mask."""

    @model_validator(mode="after")
    def _one_kind_of_tolerance(self) -> Self:
        if self.tolerance is not None and (self.rtol is not None or self.atol is not None):
            raise KeyProblem("tolerance", "give either `tolerance`, or `rtol` and `atol`. Remove `tolerance`.")
        return self


class ModelsOptions(CheckOptions):
    run: dict[Name, UserModel] = {}
    """Your SavedModels, by name."""


class Suite(InFolder):
    command: Command
    """It runs in a copy of `cwd` and of the repository around it."""
    junit: Text | None = None
    """The JUnit XML or TRX files that it writes: a glob from `cwd`. Not needed for cargo, dotnet, go or pytest."""
    timeout: Seconds | None = None
    """Seconds that it may take. Default: the check's."""
    also_copy: list[Text] = []
    """Globs from `cwd` for what it needs and git ignores, such as downloaded data."""
    in_crate: bool = False
    """Run it in the source of the cell's Rust crate, wherever that comes from, and not in `cwd`."""

    @model_validator(mode="after")
    def _report_within_the_copy(self) -> Self:
        if self.junit and (Path(self.junit).anchor or "**" in self.junit.replace("**/", "")):
            raise KeyProblem("junit", "expected a path or glob from the suite's `cwd`, such as build/**/*.xml.")
        return self


class TestsOptions(ToolOptions):
    run: dict[Name, Suite] = {}
    """Your own test suites and examples, by name."""


def _expand_switch(value: Any) -> Any:
    if isinstance(value, bool | str):
        return {"enabled": value}
    return {"enabled": True, **value} if isinstance(value, dict) else value


Options = TypeVar("Options", bound=CheckOptions)
Switchable = Annotated[Options, BeforeValidator(_expand_switch), Field(json_schema_extra={"x-switch": True})]


class OwnOptions(Section):
    """The checks that take more than `enabled` and the driver's `timeout`."""

    fetch: Switchable[FetchOptions] = FetchOptions()
    symbols: Switchable[SymbolsOptions] = SymbolsOptions()
    abi: Switchable[AbiOptions] = AbiOptions()
    cuda: Switchable[ToolOptions] = ToolOptions()
    build: Switchable[ToolOptions] = ToolOptions()
    mnist: Switchable[MnistOptions] = MnistOptions()
    conv: Switchable[ConvOptions] = ConvOptions()
    xla: Switchable[XlaOptions] = XlaOptions()
    custom_op: Switchable[CustomOpOptions] = Field(CustomOpOptions(), alias="custom-op")
    concurrency: Switchable[ConcurrencyOptions] = ConcurrencyOptions()
    saved_model: Switchable[SavedModelOptions] = Field(SavedModelOptions(), alias="saved-model")
    models: Switchable[ModelsOptions] = ModelsOptions()
    tests: Switchable[TestsOptions] = TestsOptions()

    def of(self, check: str) -> CheckOptions:
        options: CheckOptions = getattr(self, check.replace("-", "_"))
        return options

    def overridden_by(self, *layers: Self) -> Self:
        """These options with each layer's laid over them, option by option."""
        if not any(layer.model_fields_set for layer in layers):
            return self
        merged = self.model_dump(exclude_unset=True)
        for layer in layers:
            for check, options in layer.model_dump(exclude_unset=True).items():
                merged[check] = merged.get(check, {}) | options
        return self.model_validate(merged)


if TYPE_CHECKING:
    Checks = OwnOptions
else:
    Checks = create_model(
        "Checks",
        __base__=OwnOptions,
        __doc__="Options per check. `false` leaves a check out.",
        **{
            key: (Switchable[CheckOptions], Field(CheckOptions(), alias=name))
            for name in CHECK_NAMES
            if (key := name.replace("-", "_")) not in OwnOptions.model_fields
        },
    )
