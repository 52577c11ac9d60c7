import zipfile

from cardhive.protocol.codes import APPLET_AID

_ORDER = "Header Directory Import Applet Class Method StaticField ConstantPool RefLocation"


def write_cap(path, aid=APPLET_AID, code=b"code"):
    """A file with a CAP's layout. Returns the load file that it stands for."""
    bodies = {name: name.encode() for name in _ORDER.split()}
    bodies |= {"Applet": bytes([1, len(aid)]) + aid + b"\0\0", "Method": code, "Descriptor": b"-"}
    components = {name: b"\1" + len(body).to_bytes(2) + body for name, body in bodies.items()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in sorted(components):
            archive.writestr(f"cardhive/applet/javacard/{name}.cap", components[name])
    return b"".join(components[name] for name in _ORDER.split())
