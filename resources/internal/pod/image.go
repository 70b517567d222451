package pod

import (
	"regexp"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// The parts of an image reference, [REGISTRY/]REPOSITORY[:TAG][@DIGEST].
const (
	hostLabel      = `[[:alnum:]](?:[[:alnum:]-]*[[:alnum:]])?`
	registry       = `(?:` + hostLabel + `(?:\.` + hostLabel + `)*|\[[[:xdigit:]:]+\])(?::\d+)?`
	repositoryStep = `[a-z\d]+(?:(?:\.|__?|-+)[a-z\d]+)*`
)

var (
	imageName   = regexp.MustCompile(`^(?:` + registry + `/)?` + repositoryStep + `(?:/` + repositoryStep + `)*$`)
	imageDigest = regexp.MustCompile(`^sha(?:256:[a-f\d]{64}|384:[a-f\d]{96}|512:[a-f\d]{128})$`)
)

// pullPolicyFor pulls on every start only what is a well-formed reference to the tag "latest", given or implied.
func pullPolicyFor(image string) corev1.PullPolicy {
	tagged, digest, pinned := strings.Cut(image, "@")
	name, latest := strings.CutSuffix(tagged, ":latest")
	isImageID := len(image) == 64 && strings.Trim(image, "0123456789abcdef") == ""
	if isImageID || pinned && (!latest || !imageDigest.MatchString(digest)) || !isImageName(name) {
		return corev1.PullIfNotPresent
	}
	return corev1.PullAlways
}

func isImageName(name string) bool {
	const maxRepository = 255
	repository := name
	switch first, rest, nested := strings.Cut(name, "/"); {
	case !nested:
		repository = "library/" + name
	case first == "localhost" || strings.ContainsAny(first, ".:") || strings.ToLower(first) != first:
		repository = rest
	}
	return len(repository) <= maxRepository && imageName.MatchString(name)
}
