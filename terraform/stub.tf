# The stub, as `ec2secrets publish` writes it. See docs/internals/formats.md.
module "scripts" {
  source = "./modules/internal/boothook"
  names  = local.has_loader ? ["no-loader.sh"] : ["guard.sh", "missing.sh"]
}

locals {
  pointer = merge(
    {
      # Version 2 has references, and 3 has other lines. An older node refuses these, and so cannot ignore them.
      version = local.has_settings || module.declaration.requirement != "" ? 3 : length(module.references.lines) > 0 ? 2 : 1
      store   = var.store
      region  = local.chunk_arn.region
      prefix  = local.prefix
      chunks  = var.chunks
      sha256  = nonsensitive(sensitive(sha256(local.plain)))
      keep    = var.keep
    },
    { for key in compact([var.kms_key_arn]) : "kms_key" => key },
    { for key in ["version_ids"] : key => aws_secretsmanager_secret_version.kept[*].version_id if local.has_versions },
  )
  reference_lines = join("", formatlist("%s\n", module.references.lines))
  boothook = {
    content_type = "text/cloud-boothook"
    content = join("", [
      "#cloud-boothook\n#!/bin/sh\n# ec2secrets-stub ${jsonencode(local.pointer)}\n",
      local.reference_lines,
      module.lines.settings,
      module.declaration.requirement,
      module.scripts.text,
    ])
  }
  users_parts  = [for part in module.public.parts : { content_type = part.type, content = part.repaired }]
  public_parts = concat(module.loader[*].part, local.users_parts, module.declaration.parts)
  parts        = concat(local.public_parts, [local.boothook])

  # Karpenter keeps no header but Content-Type, so text goes unencoded. The node repairs it.
  entities = [
    for part in local.parts : join("", [
      "Content-Type: ${part.content_type}",
      startswith(part.content_type, "text/") ? "; charset=\"utf-8\"" : "",
      "\n\n${part.content}",
    ])
  ]

  # A change in how the boundary is made would give every user a new launch template version.
  public_entities = slice(local.entities, 0, length(local.public_parts))
  boundary        = substr(sha256(jsonencode([local.public_entities, local.boothook.content])), 0, 32)
  framed_parts = [
    for entity in local.entities :
    "--${local.boundary}\n${entity}${endswith(entity, "\r") ? "\r\n" : "\n"}" # the boundary owns one line end
  ]
  multipart = {
    content_type = "multipart/mixed; boundary=\"${local.boundary}\""
    content      = "${join("", local.framed_parts)}--${local.boundary}--\n"
  }
  stub = "MIME-Version: 1.0\nContent-Type: ${local.multipart.content_type}\n\n${local.multipart.content}"

  # length() counts characters, and base64 is the way to count bytes.
  stub_bytes = floor(length(replace(base64encode(local.stub), "=", "")) * 3 / 4)

  # The part of the stub that is known before the chunks and the code are stored.
  known_text  = join("", module.loader[*].program, local.users_parts[*].content, module.declaration.parts[*].content, [local.reference_lines])
  known_bytes = length(base64encode(local.known_text)) * 3 / 4 + local.version_id_bytes

  # Each id has 36 characters, two quotes and a comma.
  version_id_bytes = local.has_versions ? 39 * var.chunks : 0
}
