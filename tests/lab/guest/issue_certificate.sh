# Write OUT.crt and OUT.key, signed by CA.crt and CA.key.
#   issue_certificate.sh CA OUT SUBJECT [SUBJECT_ALT_NAMES]
set -eu
ca=$1 out=$2 subject=$3 names=${4:-}
mkdir -p "$(dirname "$out")"
openssl req -x509 -days 365 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 \
    -CA "$ca.crt" -CAkey "$ca.key" -subj "$subject" -keyout "$out.key" -out "$out.crt" \
    -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=serverAuth,clientAuth \
    ${names:+-addext "subjectAltName=$names"}
