package openapi

func query(name, valueType, description string) parameter {
	return parameter{Name: name, In: "query", Type: valueType, Description: description}
}

func listParameters() []parameter {
	return []parameter{
		query("labelSelector", "string", "Keeps the objects whose labels match."),
		query("fieldSelector", "string", "Keeps the objects whose fields match."),
		query("limit", "integer", "The most objects in one page."),
		query("continue", "string", "The token from the page before."),
		query("resourceVersion", "string", "The version to list at, or to watch from."),
		query("resourceVersionMatch", "string", "Exact or NotOlderThan."),
	}
}

func watchParameters() []parameter {
	return append(listParameters(),
		query("watch", "boolean", "Streams changes instead of listing."),
		query("allowWatchBookmarks", "boolean", "Asks for BOOKMARK events."),
		query("sendInitialEvents", "boolean", "Starts a watch with an ADDED event for each object."),
		query("timeoutSeconds", "integer", "Ends a watch after this long."))
}

func dryRunParameter() parameter {
	return query("dryRun", "string", "With All, checks the request and stores nothing.")
}

func writeParameters() []parameter {
	return []parameter{
		dryRunParameter(),
		query("fieldManager", "string", "The name under which the written fields are tracked."),
		query("fieldValidation", "string", "What to do about unknown and duplicate fields: Ignore, Warn or Strict."),
	}
}

func deleteParameters() []parameter {
	return []parameter{
		dryRunParameter(),
		query("gracePeriodSeconds", "integer", "How long the object is given to shut down."),
		query("propagationPolicy", "string", "What happens to its dependents: Background, Foreground or Orphan."),
	}
}

func logParameters() []parameter {
	return []parameter{
		query("container", "string", "Which container, if the pod has several."),
		query("follow", "boolean", "Keeps the stream open for new output."),
		query("previous", "boolean", "Reads the container's run before this one."),
		query("timestamps", "boolean", "Starts each line with its time."),
		query("sinceSeconds", "integer", "Leaves out what is older."),
		query("sinceTime", "string", "Leaves out what is older."),
		query("tailLines", "integer", "Starts this many lines from the end."),
		query("limitBytes", "integer", "Stops after this many bytes."),
	}
}
