package coraclev1

import (
	"cmp"
	"math/big"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/coracle/coracle/resources/internal/check"
	"github.com/coracle/coracle/resources/internal/define"
)

// CertificateRevocations defines CertificateRevocation.
func CertificateRevocations() *define.Erased {
	type T = *CertificateRevocation
	return define.Resource[T]{
		Traits: define.Traits{
			GroupVersion: GroupVersion(), Kind: "CertificateRevocation", Plural: "certificaterevocations", RevokesAccess: true,
		},
		Default: func(r T) {
			if serial, ok := parseSerial(r.Spec.Serial); ok {
				r.Spec.Serial = serial.Text(16)
			}
		},
		Validate: validateRevocation,
		Columns: []define.Column[T]{
			define.NameColumn[T](),
			define.NewColumn("User", "Whose certificates are refused.", func(r T) string { return cmp.Or(r.Spec.User, "<any>") }),
			define.NewColumn("Serial", "The serial number that is refused.", func(r T) string { return cmp.Or(r.Spec.Serial, "<any>") }),
			define.AgeColumn[T](),
		},
	}.Erase()
}

// parseSerial takes a serial number as openssl and browsers show it.
func parseSerial(text string) (*big.Int, bool) {
	const maxLength = 256
	if len(text) > maxLength {
		return nil, false
	}
	digits := strings.NewReplacer(":", "", " ", "").Replace(strings.ToLower(text))
	serial, ok := new(big.Int).SetString(strings.TrimPrefix(strings.TrimPrefix(digits, "serial="), "0x"), 16)
	return serial, ok && serial.Sign() >= 0
}

func validateRevocation(r *CertificateRevocation) field.ErrorList {
	var errs check.Errors
	path := field.NewPath("spec")
	if r.Spec == (CertificateRevocationSpec{}) {
		errs.Required(path, "give a user, a serial number or both")
	}
	if _, ok := parseSerial(r.Spec.Serial); !ok && r.Spec.Serial != "" {
		errs.Invalid(path.Child("serial"), r.Spec.Serial, "must be a number in hex")
	}
	return errs.List()
}
