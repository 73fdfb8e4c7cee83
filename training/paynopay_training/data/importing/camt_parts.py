"""A camt.053 file as a stream of its parts. A DTD is refused, and with it every entity."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl, Locator

from defusedxml import DefusedXmlException
from defusedxml.expatreader import create_parser

from paynopay_contracts.errors import PaynopayError
from paynopay_training.data.tables.files import unpacked

_DEEPEST_FIELD = 6
_LONGEST_TEXT = 1_000


class Part(NamedTuple):
    """A child of `Stmt`, or `Stmt` itself as it ends. Fields go by path, such as `BookgDt/Dt`."""

    name: str
    line: int
    fields: dict[str, str]


def credit_lines(balance: Part) -> list[str]:
    """Give the path of each."""
    return sorted({field.split("/")[0] for field in balance.fields if field.startswith("CdtLine")})


def statement_parts(path: Path) -> Iterator[Part]:
    parser = create_parser(forbid_dtd=True, forbid_entities=True, forbid_external=True)
    collector = _Collector()
    parser.setContentHandler(collector)
    collector.setDocumentLocator(parser)
    try:
        with unpacked(path) as file:
            while chunk := file.stream.read(1 << 16):
                parser.feed(chunk)
                yield from collector.take()
                file.show_progress()
        parser.close()
        yield from collector.take()
    except DefusedXmlException:
        raise PaynopayError(
            f"{path} has a DOCTYPE, which no statement needs and which can pull in other files."
            " Remove it"
        ) from None
    except SAXParseException as error:
        raise PaynopayError(
            f"{path}, line {error.getLineNumber()}: this is not whole XML ({error.getMessage()})."
            " A table needs --mapping with its [columns], and --suggest drafts one"
        ) from None
    except (LookupError, ValueError) as error:
        raise PaynopayError(f"{path} cannot be decoded ({error}). Save it as UTF-8") from None
    if not collector.statements:
        raise PaynopayError(f"{path} has no BkToCstmrStmt/Stmt, so it is no camt.053 statement")


class _Collector(ContentHandler):
    """Namespaces are passed over: each version of the message has its own."""

    def __init__(self) -> None:
        super().__init__()
        self.statements = 0
        self._done: list[Part] = []
        self._path: list[str] = []
        self._statement_depth = 0
        self._part = Part("", 0, {})
        self._text = ""

    def setDocumentLocator(self, locator: Locator) -> None:
        self._line = locator.getLineNumber

    def take(self) -> list[Part]:
        done, self._done = self._done, []
        return done

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self._path.append(name.rpartition(":")[2])
        self._text = ""
        if not self._statement_depth:
            if self._path[-2:] == ["BkToCstmrStmt", "Stmt"]:
                self._statement_depth = len(self._path)
                self.statements += 1
        elif len(self._path) == self._statement_depth + 1:
            self._part = Part(self._path[-1], self._line() or 0, {})
        elif self._path[-2:] == ["Bal", "CdtLine"]:  # a balance may have several
            self._path[-1] = f"CdtLine[{len(credit_lines(self._part)) + 1}]"
        elif "Ccy" in attrs:
            self._keep("/@Ccy", attrs["Ccy"])

    def characters(self, content: str) -> None:
        self._text = (self._text + content).lstrip()[:_LONGEST_TEXT]

    def endElement(self, name: str) -> None:
        if self._statement_depth:
            below = len(self._path) - self._statement_depth
            if below == 0:
                self._done.append(Part("Stmt", self._line() or 0, {}))
                self._statement_depth = 0
            elif below == 1:
                self._done.append(self._part)
            elif self._text:
                self._keep("", self._text.strip())
        self._path.pop()
        self._text = ""

    def _keep(self, suffix: str, value: str) -> None:
        if len(self._path) - self._statement_depth <= _DEEPEST_FIELD:
            field = "/".join(self._path[self._statement_depth + 1 :]) + suffix
            self._part.fields.setdefault(field, value)
