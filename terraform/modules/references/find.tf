# Find the lines that begin `# ec2secrets-file`. Nothing else of the text stops being sensitive.
locals {
  given = flatten([var.user_data])
  texts = [
    for n, text in local.given : {
      where = try(var.names[n], length(local.given) == 1 ? "user_data" : "user_data[${n}]")
      text  = trimprefix(text, "\uFEFF")
    }
  ]

  # In a MIME document, a body in base64 stands between a blank line and a boundary or the end.
  mime_start  = "(?i)^\\s*(From .*\\n)?([a-z][\\w-]*:.*\\n([ \\t].*\\n)*)*?(content-type|mime-version):"
  base64_text = "[A-Za-z0-9+/]{16}[A-Za-z0-9+/=\\s]*"
  base64_body = "\\n\\r?\\n(${local.base64_text})(?:\\n--|$)"
  mime_texts  = [for item in local.texts : length(regexall(local.mime_start, item.text)) > 0 ? item.text : ""]
  decoded = [
    for n, text in local.mime_texts : [
      for body in flatten(regexall(local.base64_body, text)) : {
        where = "a base64 part of ${local.texts[n].where}"
        text  = try(base64decode(replace(body, "/\\s/", "")), "")
      }
    ]
  ]
  searched = flatten([for n, item in local.texts : concat([item], local.decoded[n])])

  # A stub that a script or cloud-config quotes is for another machine, and so are its references.
  quoted_stub = "\\n[ \\t]*MIME-Version: 1.0\\s+Content-Type: multipart/mixed; boundary=\"[0-9a-f]{32}\"(?s:.*?)--[0-9a-f]{32}--"
  own_texts = [
    for item in local.searched :
    length(regexall(local.mime_start, item.text)) > 0 ? item.text : replace(item.text, "/${local.quoted_stub}/", "")
  ]

  # `rest` is what follows the marker.
  marker = "# ec2secrets-file"
  found = jsondecode(nonsensitive(sensitive(jsonencode(flatten([
    for n, text in local.own_texts : [
      for match in distinct(regexall("(?m)^([ \\t]*${local.marker}(.*))", text)) :
      { text_number = n, line = match[0], rest = match[1] }
    ]
  ])))))

  # What cannot be searched here would leave the policy short.
  gzip_body = "\\n\\r?\\nH4sI[A-Za-z0-9+/=\\s]*(?:\\n--|$)"
  hidden_problems = flatten([
    for n, item in local.texts : [
      length(regexall("^\\s*${local.base64_text}$", item.text)) > 0
      ? "${item.where} is in base64. Give the text itself: in a cloudinit_config, set gzip = false and base64_encode = false." : "",

      length(regexall("(?im)^content-transfer-encoding: *quoted-printable", local.mime_texts[n])) > 0 && strcontains(item.text, local.marker)
      ? "${item.where} has references and a quoted-printable part, which Terraform cannot decode. Give that part unencoded." : "",
    ]
  ])
  has_packed_part = nonsensitive(sensitive(anytrue(concat(
    [for text in local.mime_texts : length(regexall(local.gzip_body, text)) > 0],
    [for item in flatten(local.decoded) : length(regexall("^H4sI|${local.gzip_body}|(?i:content-transfer-encoding: *base64)", item.text)) > 0],
  ))))
}

check "packed_parts" {
  assert {
    condition     = !local.has_packed_part
    error_message = "A MIME part is gzipped, or encoded twice. Terraform cannot see references in it, so the policy leaves them out. If it has any, give that part as plain text."
  }
}

check "overlooked_references" {
  assert {
    condition = nonsensitive(sensitive(alltrue([
      for text in local.own_texts :
      length(regexall("ec2secrets-file +[\\w.-]+ .*?(?:secret|parameter)=", replace(text, "/(?m)^[ \\t]*${local.marker}.*/", ""))) == 0
    ])))
    error_message = "Some text looks like a reference, but the policy leaves it out, because its line does not begin with `# ec2secrets-file`. If it is one, repeat it on a line of its own."
  }
}
