"""Usage: gather_cpp.py FILE

Writes the manual's C++ examples as one program, which compiles in the time of one of them. Its
argument is the digest of the example to run.
"""

import re
import sys
from pathlib import Path

from pages import MANUAL, examples_in

INCLUDE = re.compile(r"^#include .*\n", re.MULTILINE)

MAIN = """
int main(int argc, char** argv) {{
  const std::string_view digest = argc > 1 ? argv[1] : "";
{calls}  std::fputs("this example is newer than the build\\n", stderr);
  return 1;
}}
"""


def gather():
    examples = (each for page in MANUAL for each in examples_in(page) if each.language == "cpp")
    codes = {example.digest: example.code for example in examples}
    includes = {"#include <cstdio>\n", "#include <string_view>\n"}
    bodies = calls = ""
    for digest, code in codes.items():
        includes.update(INCLUDE.findall(code))
        bodies += f"\nnamespace example_{digest} {{\n{INCLUDE.sub('', code)}}}\n"
        calls += f'  if (digest == "{digest}") return example_{digest}::main(argc, argv);\n'
    return "".join(sorted(includes)) + bodies + MAIN.format(calls=calls)


if __name__ == "__main__":
    file, text = Path(sys.argv[1]), gather()
    # Most changes to the manual then compile nothing.
    if not file.exists() or file.read_text() != text:
        file.write_text(text)
