"""The schema of matrix.yaml."""

import re
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema, field_validator, model_validator

from tfmatrix.check_specs import CHECK_NAMES, DECLARED_CHECKS
from tfmatrix.diagnosis.causes import CAUSES
from tfmatrix.driver_traits import OPTIONAL_DTYPES
from tfmatrix.matrix.check_options import Checks, Seconds
from tfmatrix.matrix.fields import (
    Command,
    Dotted,
    FolderOrUrl,
    Globs,
    InFolder,
    KeyProblem,
    LocalPath,
    Name,
    PipRequirement,
    Section,
    Sha256,
    Text,
    Url,
    as_list,
    matching,
    one_of,
    repository,
)
from tfmatrix.matrix.python_packages import InstallEntry
from tfmatrix.platforms import PLATFORMS, host_platform
from tfmatrix.results.record import DeviceKind

if TYPE_CHECKING:
    PlatformName = str
    CheckName = str
    CauseName = str
    DeclaredCheck = str
    DTypeName = str
else:
    PlatformName = one_of("platform", PLATFORMS)
    CheckName = one_of("check", CHECK_NAMES)
    CauseName = one_of("cause", CAUSES)
    DeclaredCheck = one_of("check", ["all", *DECLARED_CHECKS])
    DTypeName = one_of("dtype", OPTIONAL_DTYPES)

RELEASE = r"\d+\.\d+\.\d+(-?rc\d+)?"
CondaVersion = Annotated[
    Text, AfterValidator(matching(r"[\d=<>!~*][\w.*,|=<>!~+ ]*", "a version such as 2.18.0 or 2.18.0=cpu*"))
]
CondaSpec = Annotated[str, AfterValidator(matching(r"[a-zA-Z_][\w.*,|=<>!~+ -]*", "a conda package such as cudnn=8.1"))]
PACKAGE_VERSION = r"\d+(\.\d+)*(-[\w.-]+)?"
PackageVersion = Annotated[Text, AfterValidator(matching(PACKAGE_VERSION, "a version such as 0.24.0"))]
NugetPackage = Annotated[
    str, AfterValidator(matching(rf"\w[\w.-]*=={PACKAGE_VERSION}", "a package such as Some.Redist==2.16.0"))
]
Feature = Annotated[str, AfterValidator(matching(r"\w[\w+-]*", "the name of a Cargo feature"))]
CrateName = Annotated[str, AfterValidator(matching(r"[a-zA-Z][a-zA-Z0-9_-]*", "the name of a crate"))]
CargoRequirement = Annotated[
    Text, AfterValidator(matching(r"[\d=<>^~*][\w.*,=<>^~+ -]*", 'a version requirement such as "=2.28"'))
]
ModuleName = Annotated[str, AfterValidator(matching(r"[^\W\d]\w*(\.\w+)*", "the name of a module, such as my_addon"))]
# A list has become one binding for each version by the time that it is validated.
Pythons = Annotated[
    Dotted, WithJsonSchema({"type": ["string", "number", "array"], "items": {"type": ["string", "number"]}})
]
Capability = Annotated[Text, AfterValidator(matching(r"\d+\.\d", "a compute capability such as 8.6"))]
ONE_OR_MORE = BeforeValidator(as_list, json_schema_input_type=list[str] | str)


class PlatformOptions(Section):
    launcher: list[Text] = []
    """A command put before the driver's, such as [taskset, -c, 0-3]."""


class AxisEntry(Section):
    optional: bool = False
    """Excuse its cells where hardware, platform or a registry is absent."""
    checks: Checks = Checks()
    """Check options for its cells, laid over the top-level ones."""


class SourceBuild(InFolder):
    command: Command
    """Your build, run with the cell's CUDA."""
    artifact: Text
    """The library, folder or archive that it makes, relative to `cwd`."""
    timeout: Seconds = 6 * 3600
    stall: Seconds = 1800
    """Seconds without output after which the build is stopped."""


class LibrarySource(AxisEntry):
    conda: CondaVersion | None = None
    """conda-forge's libtensorflow: a match spec without the name."""
    package: Literal["libtensorflow", "tensorflow"] | None = None
    """With `conda`: `tensorflow` takes the Python package, which python-tensorflow can test, and its C library."""
    pypi: PipRequirement | None = None
    """The C library inside a wheel."""
    python: Dotted | None = None
    """With `pypi` or `package: tensorflow`: take the build for this Python."""
    official: Text | None = None
    """Google's archive of this version. With `each`: a range such as >=2.15."""
    variant: Literal["cpu", "gpu"] | None = None
    mirror: Url | None = None
    """Replaces the base URL of Google's archives."""
    url: Url | None = None
    sha256: Sha256 | None = None
    path: LocalPath | None = None
    """A folder, library, archive, wheel or nupkg, relative to this file."""
    nuget: NugetPackage | None = None
    """A redist package."""
    feeds: list[FolderOrUrl] | None = None
    """With `nuget`: the feeds to ask. Default: those of your NuGet configuration."""
    build: SourceBuild | None = None
    # A cell's library is one release, so these three never reach a worker or a fingerprint.
    each: Literal["minor", "release"] | None = Field(None, exclude=True)
    """Makes a library NAME-VERSION of each release in the range, or of the newest release of each minor."""
    last: int | None = Field(None, ge=1, exclude=True)
    """With `each`: only this many, the newest."""
    prereleases: bool | None = Field(None, exclude=True)
    """With `each`: release candidates count too."""

    @property
    def is_python_package(self) -> bool:
        """Whether it is a wheel, or conda-forge's `tensorflow`."""
        built = self.build.artifact if self.build else ""
        return self.has_build_per_python or str(self.path or urlsplit(self.url or "").path or built).endswith(".whl")

    @property
    def has_build_per_python(self) -> bool:
        return bool(self.pypi) or self.package == "tensorflow"

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.require_one_of("conda", "pypi", "official", "url", "path", "nuget", "build")
        self.allow_only_with("conda", "package")
        if not self.has_build_per_python:
            self.allow_only_with("pypi", "python")
        self.allow_only_with("nuget", "feeds")
        if self.sha256 and self.build:
            raise KeyProblem("sha256", "what a build makes has no checksum beforehand. Remove `sha256`.")
        self.allow_only_with("official", "variant", "mirror")
        if self.sha256 and (self.conda or self.pypi):
            raise KeyProblem("sha256", "the registry supplies the checksum of this source. Remove `sha256`.")
        return self

    @model_validator(mode="after")
    def _range_only_with_each(self) -> Self:
        self.allow_only_with("each", "last", "prereleases")
        if self.each and not (self.pypi or self.conda or self.official):
            raise KeyProblem("each", "only a `pypi`, `conda` or `official` source has releases. Remove `each`.")
        if self.each and self.sha256:
            raise KeyProblem("sha256", "one checksum cannot fit several releases. Use `tfmatrix lock` instead.")
        if self.official and self.each:
            try:
                SpecifierSet("" if self.official == "*" else self.official)
            except InvalidSpecifier:
                raise KeyProblem("official", f"'{self.official}' is not a range such as \">=2.15\".") from None
        elif self.official and not re.fullmatch(RELEASE, self.official):
            raise KeyProblem("official", f"'{self.official}' is not a full version such as 2.18.0.")
        return self


class CudaSource(Section):
    pypi: Annotated[list[PipRequirement], Field(min_length=1), ONE_OR_MORE] | None = None
    """NVIDIA's wheels, or `auto` for those that the library asks for."""
    conda: Annotated[list[CondaSpec], Field(min_length=1)] | None = None
    path: LocalPath | None = None
    """An installed CUDA, such as /usr/local/cuda-12.5."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.require_one_of("pypi", "conda", "path")
        return self


class PluginSource(Section):
    path: LocalPath | None = None
    pypi: PipRequirement | None = None

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        self.require_one_of("path", "pypi")
        return self


class GpuTarget(Section):
    capability: Capability | None = None
    driver: Dotted | None = None


class Device(AxisEntry):
    cuda: CudaSource | None = None
    gpu: GpuTarget | None = None
    """Audit the stack for this GPU and driver, which the host need not have."""
    plugin: PluginSource | None = None
    """A PluggableDevice library."""
    repair: bool = True
    """Whether the harness may arrange what a user's install would lack."""

    @property
    def kind(self) -> DeviceKind:
        if self.cuda:
            return "cuda"
        return "plugin" if self.plugin else "cpu"

    @property
    def is_cpu(self) -> bool:
        return self.kind == "cpu"

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        for name in ("cuda", "plugin"):
            if name in self.model_fields_set and getattr(self, name) is None:
                raise KeyProblem(name, f"`{name}` is empty. Name its source, or remove it for a CPU device.")
        if self.cuda and self.plugin:
            raise KeyProblem("plugin", "a device is either `cuda` or `plugin`. Make it two devices.")
        self.allow_only_with("cuda", "gpu")
        return self


class Toolchains(Section):
    """A version given here comes from conda-forge, whatever the host has."""

    rust: Dotted | None = None
    dotnet: Dotted | None = None
    gcc: Dotted | None = None
    pkg_config: Dotted | None = Field(None, alias="pkg-config")


class BindingEntry(AxisEntry):
    toolchains: Toolchains = Toolchains()


class PythonBinding(BindingEntry):
    driver: Literal["python-cffi", "python-wheel", "python-tensorflow"]
    python: Pythons | None = None
    """A list makes a binding NAME-VERSION for each. Default: tfmatrix's own Python, or one that the wheel supports."""
    pins: list[PipRequirement] = []
    """More requirements for the driver's environment. They override the wheel's own ranges."""
    install: Annotated[list[InstallEntry], ONE_OR_MORE] = []
    """Your wheels, project folders and requirements, installed beside TensorFlow."""
    imports: Annotated[list[ModuleName], ONE_OR_MORE] = []
    """The modules that `imports` tries. Default: the top-level packages of `install` and `pins`."""


class RustBinding(BindingEntry):
    driver: Literal["rust-sys", "rust-tensorflow"]
    version: PackageVersion | None = None
    """The crate's version in Cargo's registry. Default: tensorflow-sys 0.24.0, tensorflow 0.21.0."""
    path: LocalPath | None = None
    """A checkout of the crate, or of the repository that holds it."""
    git: Annotated[Text, AfterValidator(repository)] | None = None
    rev: Text | None = None
    """With `git`: a commit, tag or branch."""
    features: list[Feature] = []
    dependencies: dict[CrateName, CargoRequirement] = {}
    """Crates that a consumer of the binding also has, each with its version requirement."""
    toolchain: Dotted | None = None
    """Short for `toolchains: {rust: ...}`."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if not (self.version or self.path or self.git):
            self.version = {"rust-sys": "0.24.0", "rust-tensorflow": "0.21.0"}[self.driver]
        self.require_one_of("version", "path", "git")
        self.allow_only_with("git", "rev")
        return self


class DotnetBinding(BindingEntry):
    driver: Literal["dotnet-redist", "dotnet-tensorflow"]
    version: PackageVersion | None = None
    """TensorFlow.NET's version. Default: 0.150.0, or the one in `path`."""
    path: LocalPath | None = None
    """TensorFlow.NET's checkout or project file, its .nupkg, or a folder feed that holds it."""
    feeds: list[FolderOrUrl] | None = None
    """The feeds to ask for it and its dependencies. Default: those of your NuGet configuration."""
    toolchain: Dotted | None = None
    """Short for `toolchains: {dotnet: ...}`."""

    @model_validator(mode="after")
    def _package_only_where_used(self) -> Self:
        for name in ("version", "path", "feeds"):
            if self.driver == "dotnet-redist" and getattr(self, name):
                raise KeyProblem(name, f"`{name}` names TensorFlow.NET's package. Use `driver: dotnet-tensorflow`.")
        return self


class CommandBinding(InFolder, BindingEntry):
    driver: Literal["command"]
    build: Command | None = None
    run: Command | None = None
    """The driver program. Without one, the binding has only the suites under its `tests` check."""
    lacks_dtypes: Annotated[
        list[DTypeName], BeforeValidator(as_list, json_schema_input_type=list[DTypeName] | DTypeName)
    ] = []
    """The types of which the binding has no tensors. The checks leave them out, and say so."""
    supports: Annotated[
        list[DeclaredCheck], BeforeValidator(as_list, json_schema_input_type=list[DeclaredCheck] | DeclaredCheck)
    ] = []
    """The further checks whose requests the driver answers, or `all`. The rest are n/a."""
    imports: Annotated[list[Text], ONE_OR_MORE] = []
    """For `symbols`: the programs, libraries or .NET assemblies whose imports of the C API are read."""

    @property
    def undeclared_checks(self) -> list[str]:
        return [] if "all" in self.supports else [name for name in DECLARED_CHECKS if name not in self.supports]


Binding = Annotated[PythonBinding | RustBinding | DotnetBinding | CommandBinding, Field(discriminator="driver")]


class KnownFailure(Section):
    cells: Annotated[Globs, Field(min_length=1)]
    check: CheckName
    cause: CauseName
    match: Text | None = None
    """Text that the finding's message or evidence must contain. Part of a subject's name does not count."""
    subjects: Annotated[list[Text], Field(min_length=1), ONE_OR_MORE] | None = None
    """The exact symbols, dtypes, files, models or outputs that fail. Default: any."""
    intermittent: bool = False
    """The failure may come and go, so a pass does not make the entry stale."""
    reason: Text | None = None


def _platform_mapping(value: Any) -> Any:
    names = as_list(value)
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return {name: {} for name in names}
    return value


class Matrix(Section):
    version: Literal[1] = 1
    platforms: Annotated[
        dict[PlatformName, PlatformOptions],
        Field(min_length=1, default_factory=lambda: {host_platform(): PlatformOptions()}),
        BeforeValidator(
            _platform_mapping, json_schema_input_type=list[PlatformName] | dict[PlatformName, PlatformOptions | None]
        ),
    ]
    libtensorflow: dict[Name, LibrarySource] = Field(min_length=1)
    devices: dict[Name, Device] = Field({"cpu": Device()}, min_length=1)
    bindings: dict[Name, Binding] = Field(min_length=1)
    toolchains: Toolchains = Toolchains()
    checks: Checks = Checks()
    exclude: Globs = []
    include: Globs = []
    """Adds excluded cells back."""
    known_failures: Annotated[list[KnownFailure], BeforeValidator(as_list)] = []

    @field_validator("version", mode="before")
    @classmethod
    def _readable_version(cls, value: Any) -> int:
        if not re.fullmatch(r"1(\.0)?", str(value)):
            raise ValueError(f"this tfmatrix reads version 1, not '{value or ''}'. Correct it, or upgrade tfmatrix.")
        return 1
