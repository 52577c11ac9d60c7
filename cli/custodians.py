"""The `cardhive ceremony` commands that a custodian runs, on a machine of their own."""

from pathlib import Path
from typing import Annotated

import typer

from cardhive.cli import asking, output
from cardhive.cli.options import Json, Yes, file_option, option
from cardhive.cli.transcripts import parse_fingerprint
from cardhive.host.files import write_public
from cardhive.protocol.errors import ConflictError, InvalidInputError
from cardhive.provisioning.custodian import Custodian, ProfileFile, key_id
from cardhive.provisioning.files import read_document
from cardhive.provisioning.memory import Memory
from cardhive.provisioning.proposal import Proposal
from cardhive.provisioning.wording import describe

_MIN_PASSPHRASE = 12

commands = typer.Typer()

Key = Annotated[Path, file_option("The custodian's key file.", envvar="CARDHIVE_CUSTODIAN_KEY")]
KeyPassphrase = Annotated[Path, file_option("The key's passphrase. - is stdin, or a prompt.")]


def unlock(key: Path, passphrase_file: Path) -> Custodian:
    return Custodian.read(key, lambda: asking.passphrase(passphrase_file, "passphrase"))


def agree(question: str, *, yes: bool) -> None:
    """A signature cannot be taken back, so even a script has to say yes."""
    if not yes and not asking.on_terminal():
        raise InvalidInputError("there is no terminal to ask on: read the above, and add --yes")
    asking.confirm(question, yes=yes)


def require_new(*paths: Path) -> None:
    for path in paths:
        if path.exists():
            raise ConflictError(f"{path} already exists")


@commands.command()
def keygen(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the others will see.")],
    profile: Annotated[Path, typer.Argument(metavar="PROFILE", help="The public file to write.")],
    key: Key,
    passphrase_file: KeyPassphrase = asking.STDIN,
    json: Json = False,
) -> None:
    """For a custodian: make your keys, and a public profile to hand to the others."""
    custodian = Custodian.new(name)
    require_new(key, profile)
    if key.resolve() == profile.resolve():
        raise InvalidInputError("the key and the profile need a file each")
    passphrase = asking.passphrase(passphrase_file, "passphrase", twice=True)
    if len((passphrase or b"").decode()) < _MIN_PASSPHRASE:
        raise InvalidInputError(f"a passphrase has at least {_MIN_PASSPHRASE} characters")
    custodian.write(key, passphrase)
    try:
        write_public(profile, ProfileFile(profile=custodian.profile).to_file(), replace=False)
    except InvalidInputError:
        key.unlink()  # Nobody knows of it yet, and a second try needs its name.
        raise
    facts = {"name": custodian.profile.name, "key": key_id(custodian.profile)}
    sentence = f"Keep {key} to yourself, and hand {profile} on. Your key is {facts['key']}."
    output.report(facts, sentence, json=json)


@commands.command()
def sign(
    proposal_file: Annotated[Path, typer.Argument(metavar="PROPOSAL")],
    consent_file: Annotated[Path, typer.Argument(metavar="CONSENT", help="The file to write.")],
    key: Key,
    passphrase_file: KeyPassphrase = asking.STDIN,
    fingerprint: Annotated[
        str | None, option("The fingerprint that the hive must have.", metavar="HEX")
    ] = None,
    supersede: Annotated[
        bool, option("Sign although the last proposal you signed is not on record.", "--supersede")
    ] = False,
    yes: Yes = False,
    json: Json = False,
) -> None:
    """For a custodian: read a proposal in plain words, and sign it."""
    proposal = read_document(Proposal, proposal_file)
    require_new(consent_file)
    if fingerprint is not None:
        proposal.before.manifest.require_fingerprint(parse_fingerprint(fingerprint))
    words, memory = list(describe(proposal)), Memory(key)
    if earlier := memory.left_out_of(proposal):
        output.warn(f"You signed proposal {earlier.proposal[:8].hex()}, which cards may obey:")
        for line in earlier.words:
            output.warn(f"  {line}")
        if not supersede:
            raise ConflictError(
                "this proposal's transcript leaves that out: ask for one that follows it, "
                "or add --supersede if the custodians have given it up"
            )
    for line in words:
        (output.warn if json else output.say)(line)
    agree("Sign this?", yes=yes)
    custodian = unlock(key, passphrase_file)
    consent = proposal.sign(custodian)
    memory.keep(proposal)
    write_public(consent_file, consent.to_file(), replace=False)
    facts = {"proposal": proposal.id.hex(), "custodian": custodian.profile.name, "words": words}
    output.report(facts, f"Signed as {custodian.profile.name}. Hand {consent_file} on.", json=json)
