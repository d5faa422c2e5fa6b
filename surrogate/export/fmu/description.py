"""modelDescription.xml and buildDescription.xml."""

from collections.abc import Sequence
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from surrogate.export.documentation import description
from surrogate.export.fmu.variables import Port
from surrogate.export.program import Program
from surrogate.export.variables import distinct, printable

OUTSIDE = "Is an input outside the range of the fit, where the stated error does not hold?"


def model_description(
    program: Program, ports: Sequence[Port], version: int, name: str, token: str, sources: list[str]
) -> bytes:
    lines, motion = description(program), program.motion
    root = _element(
        None,
        "fmiModelDescription",
        fmiVersion=f"{version}.0",
        modelName=name,
        **{"guid" if version == 2 else "instantiationToken": token},
        description=f"{lines[0]} {lines[-1]}",
        generationTool="surrogate",
        variableNamingConvention="flat",
        numberOfEventIndicators=0 if version == 2 else None,
    )
    for kind in ("CoSimulation",) if motion else ("ModelExchange", "CoSimulation"):
        _interface(root, kind, version, name, sources, has_derivatives=not motion)
    if units := dict.fromkeys(_unit(port) for port in ports if _unit(port)):
        definitions = _element(root, "UnitDefinitions")
        for unit in units:
            _element(definitions, "Unit", name=unit)
    types = _enumerations(root, ports, version)
    _element(_element(root, "LogCategories"), "Category", name="logStatusError")
    start, span, step = (0, 1, None)
    if motion:
        start, span, step = motion.start_time, motion.duration, motion.step_range[1]  # type: ignore[assignment]
    _element(root, "DefaultExperiment", startTime=start, stopTime=start + span, stepSize=step)
    variables = _element(root, "ModelVariables")
    for reference, port in enumerate(ports):
        _variable(variables, port, reference, types.get(port.name), version)
    _structure(_element(root, "ModelStructure"), ports, version)
    return _text(root)


def build_description(name: str, sources: list[str]) -> bytes:
    root = _element(None, "fmiBuildDescription", fmiVersion="3.0")
    configuration = _element(root, "BuildConfiguration", modelIdentifier=name)
    files = _element(configuration, "SourceFileSet", language="C99")
    for source in sources:
        _element(files, "SourceFile", name=source)
    _element(  # FMPy builds a shared library, and does not define it itself
        files,
        "PreprocessorDefinition",
        name="FMI3_OVERRIDE_FUNCTION_PREFIX",
        value=1,
        optional="true",
        description="For a shared library. Leave it out to link statically, with prefixed names.",
    )
    return _text(root)


def _interface(
    root: Element, kind: str, version: int, name: str, sources: list[str], has_derivatives: bool
) -> None:
    state, plural = ("state", "") if version == 2 else ("State", "s")
    able = [f"canGetAndSetFMU{state}", f"canSerializeFMU{state}"]
    able += [f"providesDirectionalDerivative{plural}"] * has_derivatives
    able += ["canHandleVariableCommunicationStepSize"] * (kind == "CoSimulation")
    able += ["canNotUseMemoryManagementFunctions"] * (version == 2)
    interface = _element(root, kind, modelIdentifier=name, **dict.fromkeys(able, "true"))
    if version == 2:
        files = _element(interface, "SourceFiles")
        for source in sources:
            _element(files, "File", name=source)


def _enumerations(root: Element, ports: Sequence[Port], version: int) -> dict[str, str]:
    """Define a type for each category, and return their names, which no variable may have."""
    if not (categories := [port for port in ports if port.of.labels]):
        return {}
    names = distinct((f"{port.name} labels" for port in categories), (port.name for port in ports))
    types = _element(root, "TypeDefinitions")
    for name, port in zip(names, categories, strict=True):
        own = _element(types, "SimpleType" if version == 2 else "EnumerationType", name=name)
        items = _element(own, "Enumeration") if version == 2 else own
        for value, label in enumerate(distinct(printable(each) or "_" for each in port.of.labels)):
            _element(items, "Item", name=label, value=value)
    return {port.name: name for name, port in zip(names, categories, strict=True)}


def _variable(
    parent: Element, port: Port, reference: int, type_name: str | None, version: int
) -> None:
    real = "Real" if version == 2 else "Float64"
    kind = "Enumeration" if type_name else "Boolean" if port.group == "OUTSIDE" else real
    variability = "continuous" if kind == real else "discrete"
    common = {
        "name": port.name,
        "valueReference": reference,
        "description": OUTSIDE if port.group == "OUTSIDE" else port.of.describe() or None,
        "causality": port.causality,
        "variability": "fixed" if port.causality == "parameter" else variability,
    }
    start = " ".join(map(repr, port.start)) or None
    own = {"declaredType": type_name, "unit": _unit(port) or None, "start": start}
    if version == 2:
        _element(_element(parent, "ScalarVariable", **common), kind, **own)
    else:
        variable = _element(parent, kind, **common, **own)
        for length in port.dimensions:
            _element(variable, "Dimension", start=length)


def _structure(parent: Element, ports: Sequence[Port], version: int) -> None:
    """With no list of dependencies, an output depends on all inputs."""
    outputs = [reference for reference, port in enumerate(ports) if port.causality == "output"]
    for kind in ("Output", "InitialUnknown"):
        group = _element(parent, f"{kind}s") if version == 2 else parent
        for reference in outputs:
            if version == 2:
                _element(group, "Unknown", index=reference + 1)
            else:
                _element(group, kind, valueReference=reference)


def _unit(port: Port) -> str:
    return "" if port.of.labels else printable(port.of.unit).strip()


def _element(parent: Element | None, tag: str, /, **attributes: Any) -> Element:
    given = {key: printable(str(value)) for key, value in attributes.items() if value is not None}
    return Element(tag, given) if parent is None else ElementTree.SubElement(parent, tag, given)


def _text(root: Element) -> bytes:
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "UTF-8", xml_declaration=True))
