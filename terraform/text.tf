# The content and the public parts are checked apart, so that no chunk depends on a public part:
# Terraform would spread the chunks' create_before_destroy to all that the public parts mention.
module "content" {
  source = "./modules/text"
  texts  = [{ where = "content", text = var.content }]
}

module "parts_of_content" {
  source = "./modules/text"
  texts  = [for n, body in local.mime_bodies : { where = "part ${n + 1} of content", text = body }]
}

module "public" {
  source = "./modules/text"
  texts  = [for n, text in local.public_texts : { where = local.public_names[n], text = text }]
}

module "references" {
  source    = "./modules/references"
  user_data = concat(local.public_texts, [var.content])
  names     = concat(local.public_names, ["content"])
  partition = local.chunk_arn.partition
}

locals {
  loaders      = var.loader[*]
  public_texts = concat(local.loaders, var.public_parts)
  public_names = concat([for _ in local.loaders : "loader"], [for n, _ in var.public_parts : "public_parts[${n}]"])

  set_line     = "(?m)^[ \\t]*#[ \\t]*ec2secrets-set[ \\t]+[\\w-]+="
  has_settings = anytrue([for text in local.public_texts : length(regexall(local.set_line, text)) > 0])

  whole   = module.content.parts[0]
  content = local.whole.stored

  # The top-level parts of MIME content. One that cloud-init does not type by its first line is
  # left for the node to judge, and stands here as "?".
  mime_text     = local.whole.type == "multipart/mixed" ? replace(replace(local.content, "\r\n", "\n"), "/(?m)^(--.*?)[ \\t]+$/", "$1") : ""
  mime_boundary = try(regex("(?i)^\\s*(?:.+\\n)*?.*boundary=(?:\"([^\"]+)\"|([^\\s;]+))", local.mime_text), [])
  mime_pieces   = split("\n--${join("", compact(local.mime_boundary))}\n", local.mime_text)
  mime_entities = [
    for piece in slice(local.mime_pieces, 1, length(local.mime_pieces)) :
    split("\n--${join("", compact(local.mime_boundary))}--", piece)[0]
  ]
  mime_bodies = [
    for entity in local.mime_entities :
    can(regex("(?i)^(?:.+\\n)*?content-transfer-encoding: *quoted-printable", entity)) ? "?" :
    try(regex("(?i)^(?:.+\\n)*?content-type: *text/(?:plain|x-shellscript|cloud-config|cloud-boothook)\\b.*\\n(?:.+\\n)*\\n((?s).*)", entity)[0], "?")
  ]

  mime_parts = module.parts_of_content.parts
  is_empty   = local.whole.is_empty || (length(local.mime_parts) > 0 && alltrue(local.mime_parts[*].is_empty))
  content_problems = nonsensitive(sensitive(join("\n", compact(concat(
    [local.whole.problem],
    [local.is_empty ? "content is empty, or only comments. Check what wrote it." : ""],
    [length(regexall(local.set_line, local.content)) > 0 ? "content has an ec2secrets-set line, which a node would read too late. Move it to public_parts." : ""],
    [for part in local.mime_parts : part.problem if part.type != ""],
  )))))

  public_problems = nonsensitive(sensitive(join("\n", compact([
    for n, part in module.public.parts :
    part.type == "multipart/mixed" ? "${local.public_names[n]} is a MIME document. Give its parts one by one." :
    part.type == "" && part.is_empty ? "${local.public_names[n]} is empty." :
    part.problem
  ]))))
}
