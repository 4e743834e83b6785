# The archive of the node's code, whose text is exactly what publishing/archive.py builds.
# See docs/internals/formats.md.

# Terraform does not evaluate variables while it validates. So the files are read only for a stock
# image, and a copy of the modules without the Python package still works for any other.
variable "package" {
  description = "The folder of the Python package, relative to this module."
  type        = string
  default     = "../../../../datasource/ec2secrets"
}

locals {
  package = "${path.module}/${var.package}"

  # A node needs neither the folders for other machines, nor the commands that import from them.
  unwanted_name = "^(image|publishing)/|(^|/)\\."
  unwanted_text = "(?m)^from \\.\\.(image|publishing)\\b"

  # Terraform's fileset(), unlike OpenTofu's, takes no slash inside a {a,b} pattern.
  names = setunion(fileset(local.package, "**/*.py"), fileset(local.package, "units/*.service"))

  # A checkout with CRLF must give the same archive.
  candidates = {
    for name in local.names :
    name => replace(file("${local.package}/${name}"), "\r\n", "\n")
    if !can(regex(local.unwanted_name, name))
  }
  archive = jsonencode({
    for name, text in local.candidates : name => text if !can(regex(local.unwanted_text, text))
  })
  sha256 = sha256(local.archive)

  # The text is cut into even pieces, and each is compressed into one secret of at most 64 KiB.
  # A later release may raise the number. To lower it would delete secrets that older loaders name.
  chunks       = 5
  piece_length = ceil(length(local.archive) / local.chunks)
  pieces       = [for n in range(local.chunks) : substr(local.archive, n * local.piece_length, local.piece_length)]
}
